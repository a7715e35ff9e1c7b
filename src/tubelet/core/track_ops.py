"""Operations on whole tracks: gap interpolation and selection."""

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, expand_ranges
from tubelet.core.tables import Source, Tubelets

END_TRIM_RATIO = 0.7  # a track's ends are trimmed to the rows with this fraction of `min_score`
PEAK_ODDS_RATIO = 2.5  # one box with this multiple of the odds of `min_score` keeps its track


def interpolate_gaps(tracks: Tubelets, times: Array) -> Tubelets:
    """Fills the missing frames of `tracks`, sorted by id and frame, by linear interpolation.

    `times` has the seconds of every frame.
    """
    next_row = np.arange(len(tracks)) + (Segments(tracks.id).rows_after > 0)
    row, frame = expand_ranges(tracks.frame, np.maximum(tracks.frame[next_row], tracks.frame + 1))
    filled, next_row = tracks[row], next_row[row]
    start, stop = times[filled.frame], times[tracks.frame[next_row]]
    alpha = (times[frame] - start) / np.maximum(stop - start, 1e-9)
    is_filled = frame != filled.frame
    return filled.replace(
        frame=frame,
        time=times[frame],
        box=filled.box + alpha[:, None] * (tracks.box[next_row] - filled.box),
        score=filled.score + alpha * (tracks.score[next_row] - filled.score),
        source=np.where(is_filled, Source.INTERPOLATED, filled.source),
        link=np.where(is_filled, 1, filled.link),
    )


def select_tracks[T: Tubelets](tracks: T, min_score: float) -> T:
    """Returns the result of `filter_tracks`, numbered by `renumber_tracks`."""
    return renumber_tracks(filter_tracks(tracks, min_score))


def filter_tracks[T: Tubelets](tracks: T, min_score: float) -> T:
    """Returns the tracks that reach `min_score`, sorted by id and frame, without their weak ends.

    A track's score is the mean over its observed rows, so that filling a gap never lowers it. One
    row far above `min_score` also keeps a track, however many weak rows are linked to it.
    """
    if not len(tracks):
        return tracks
    tracks = tracks[np.lexsort((tracks.frame, tracks.id))]
    earlier, later = Segments(tracks.id).find_nearest_marked(
        tracks.score >= END_TRIM_RATIO * min_score
    )
    tracks = tracks[(earlier >= 0) & (later >= 0)]
    segments = Segments(tracks.id)
    is_observed = tracks.source != Source.INTERPOLATED
    score = tracks.score * is_observed
    mean_score, peak = (
        segments.sum(score) / np.maximum(segments.sum(is_observed * 1.0), 1),
        segments.max(score),
    )
    min_peak = PEAK_ODDS_RATIO * min_score / (PEAK_ODDS_RATIO * min_score + 1 - min_score)
    return tracks[segments.broadcast((mean_score >= min_score) | (peak >= min_peak))]


def renumber_tracks[T: Tubelets](tracks: T) -> T:
    """Numbers tracks from 1 as they appear. Takes rows by id and frame; returns them by frame."""
    segments = Segments(tracks.id)
    ids = np.argsort(np.argsort(tracks.frame[segments.first_rows], kind="stable")) + 1
    return tracks.replace(id=segments.broadcast(ids)).sorted()
