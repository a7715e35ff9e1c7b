"""The time to write for each frame of a video that comes with tracks."""

from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets


def merge_stored_times(video_times: Array, tracks: Tubelets) -> Array:
    """`video_times`, which for an image sequence assume a constant rate, under the stored times."""
    times, mask = video_times.copy(), tracks.frame < len(video_times)
    times[tracks.frame[mask]] = tracks.time[mask]
    return times
