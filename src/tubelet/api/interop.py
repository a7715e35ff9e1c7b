"""Converts tracks to and from pandas, supervision and Matplotlib objects."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError, build_missing_extra_error
from tubelet.core.tables import Source, Tubelets, VideoInfo, group_rows
from tubelet.formats import save as save
from tubelet.formats.arguments import coerce_tracks

if TYPE_CHECKING:
    import pandas
    import supervision
    from matplotlib.figure import Figure

SOURCE_NAMES = np.array([source.name.lower() for source in Source])


def to_pandas(tracks: Tubelets) -> pandas.DataFrame:
    """Returns one row for each box, with the CSV's columns. Needs the `pandas` extra."""
    tracks = coerce_tracks(tracks)
    try:
        import pandas
    except ImportError as error:
        raise build_missing_extra_error("pandas", "to_pandas") from error
    return pandas.DataFrame(
        {
            "frame": tracks.frame,
            "time": tracks.time,
            "id": tracks.id,
            "label": pandas.array(tracks.label, dtype="str"),
            "score": tracks.score,
            **dict(zip(("x1", "y1", "x2", "y2"), tracks.box.T, strict=True)),
            "source": SOURCE_NAMES[tracks.source],
            "link": tracks.link,
            **({"reviewed": tracks.reviewed} if tracks.reviewed.any() else {}),
            **({} if tracks.mask is None else {"mask": tracks.mask}),
        }
    )


def convert_from_pandas(data_frame: Any, video: VideoInfo | None) -> Tubelets:
    """Implements `Tubelets.from_pandas`."""
    if not isinstance(video, VideoInfo | None):
        raise TubeletError(f"video must be a VideoInfo, not {type(video).__name__}")
    tracks = coerce_tracks(data_frame, "data_frame")
    return tracks.replace(video=video or tracks.video)


def plot_tracks(tracks: Tubelets) -> Figure:
    """Implements `Tubelets.plot`."""
    from tubelet.analytics import plots

    return plots.plot_tracks(tracks)


def to_supervision(tracks: Tubelets) -> Iterator[supervision.Detections]:
    """Yields the boxes in view on each frame from 0, empty frames too, to zip with the video.

    If `tracks` has instance masks, so has every result; a row without one gets an empty mask.
    Raises `TubeletError` without the `supervision` extra.
    """
    tracks = coerce_tracks(tracks)
    try:
        import supervision
    except ImportError as error:
        raise build_missing_extra_error("supervision", "to_supervision") from error
    frame_count = max(tracks.video.frame_count, tracks.frame.max(initial=-1) + 1)
    visible = tracks[tracks.in_view]
    rows_by_frame, names = dict(group_rows(visible.frame)), np.array(visible.classes, dtype=str)
    masks = () if visible.mask is None else visible.mask
    mask_shape = next((mask.size for mask in masks if mask is not None), None)

    def decode_masks(rows: Array) -> Array | None:
        if mask_shape is None:
            return None
        decoded = np.zeros((len(rows), *mask_shape), bool)
        for index, row in enumerate(rows):
            if (mask := masks[row]) is not None:
                decoded[index] = mask.decode()
        return decoded

    def convert_frame(frame_index: int) -> supervision.Detections:
        rows = rows_by_frame.get(frame_index, np.empty(0, int))
        return supervision.Detections(
            xyxy=visible.box[rows],
            mask=decode_masks(rows),
            confidence=visible.score[rows],
            class_id=visible.class_id[rows],
            tracker_id=visible.id[rows],
            data={"class_name": names[visible.class_id[rows]]},
        )

    return map(convert_frame, range(frame_count))
