"""Validation of the tracks that commands take as input."""

import numpy as np

from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import NO_ID, Tubelets
from tubelet.formats.arguments import is_path
from tubelet.formats.common import find_duplicate_row

type TracksInput = Tubelets | PathLike


def get_input_name(source: TracksInput) -> str:
    return str(source) if is_path(source) else "tracks"


def select_input_paths(*inputs: TracksInput | None) -> list[PathLike]:
    return [source for source in inputs if is_path(source)]


def drop_nonfinite_boxes(tracks: Tubelets) -> Tubelets:
    return tracks[np.isfinite(tracks.box).all(axis=1)]


def require_linked_tracks(tracks: Tubelets, name: str) -> Tubelets:
    """The rows with finite boxes. Each must have an id that is unique on its frame."""
    tracks = drop_nonfinite_boxes(tracks)
    if (tracks.id == NO_ID).any():
        raise TubeletError(f"{name}: some boxes have no id: run `tubelet link` first")
    if (row := find_duplicate_row(tracks)) is not None:
        raise TubeletError(
            f"{name}: id {tracks.id[row]} has two boxes on frame {tracks.frame[row]}"
        )
    return tracks


def check_track_ids(tracks: Tubelets, ids: tuple[int, ...]) -> None:
    """Raises `TubeletError` if any of `ids` is not in `tracks`."""
    if unknown := np.setdiff1d(ids, tracks.id).tolist():
        raise TubeletError(f"the tracks have no id {', '.join(map(str, unknown))}")
