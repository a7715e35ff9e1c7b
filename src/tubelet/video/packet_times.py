"""Frame times estimated from packet timestamps, for any codec and without decoding."""

from pathlib import Path

import av
import numpy as np

from tubelet.core.boxes import Array
from tubelet.video.container import iterate_packets, open_container, select_video_stream


def read_packet_times(path: Path) -> Array | None:
    """Seconds from the first frame, or None if packets lack timestamps.

    These equal the decoded frames' times only if each packet decodes to one frame.
    """
    with open_container(path) as container:
        stream = select_video_stream(container, path)
        timestamps = (
            packet.pts for packet in iterate_packets(container, stream) if not packet.is_discard
        )
        try:
            pts = np.sort(np.fromiter(timestamps, float))  # None becomes NaN, which sorts last
        except av.FFmpegError:
            return None
        if not len(pts) or np.isnan(pts[-1]):
            return None
        return (pts - pts[0]) * float(stream.time_base)
