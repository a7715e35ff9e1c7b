"""Loads the tracks supplied to `redact`. No marked box is dropped."""

import numpy as np

from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.formats import load_ground_truth
from tubelet.formats.arguments import coerce_tracks, is_path
from tubelet.formats.io import check_corner_order
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.video.reader import Video


def load_supplied_tracks(
    source: Tubelets | PathLike, format: str | None, video: Video, fps: float | None
) -> tuple[Tubelets, Video]:
    """Every row that has a position, and the video to use from here on.

    That includes occluded rows, empty boxes and the rows that ground truth marks as ignored.
    """
    if is_path(source):
        name = str(source)
        clip = load_ground_truth(source, format, video=video.info, tidy=False, fill_metadata=False)
        tracks = Tubelets.concatenate([clip.tracks, clip.ignored]) if clip.ignored else clip.tracks
    else:
        name, tracks = "tracks", coerce_tracks(source)
    is_finite = np.isfinite(tracks.box).all(axis=1)
    if len(invalid := tracks[~is_finite & tracks.in_view]):
        raise TubeletError(
            f"{name}: the box of id {invalid.id[0]} on frame {invalid.frame[0]} (counting from 0) "
            f"is {invalid.box[0].tolist()}, which cannot be redacted: correct or remove that row"
        )
    tracks = tracks[is_finite]
    check_corner_order(tracks, name)
    tracks = tracks.replace(
        box=np.sort(tracks.box.reshape(-1, 2, 2), axis=1).reshape(-1, 4),
        score=np.nan_to_num(tracks.score, posinf=1, neginf=0),
    )
    return match_tracks_to_video(tracks, video, fps=fps, name=name, decode="on_mismatch")
