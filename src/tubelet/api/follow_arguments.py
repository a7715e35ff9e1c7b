"""The boxes that `follow` starts from and must pass through, from text, clicks or tracks."""

import re
from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Source, Tubelets
from tubelet.video.frame_source import VideoSegment
from tubelet.visual_tracking.initial_box import select_template_box

type BoxArgument = str | Sequence[float]
MIN_BOX_SIDE, MAX_BOX_TO_FRAME_RATIO = 2, 3  # a box's sides: in pixels, and in frame sides
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*"
_ID, _FRAME = r"(?:\s*(\d{1,9})\s*:)?", r"(?:@\s*(-?\d{1,12})f?\s*)?"
_SYNTAX = {  # the number of values, and their description
    "box": (4, "X,Y,W,H: its left, top, width and height in pixels"),
    "click": (2, "X,Y: a point on the object, in pixels from the left and the top"),
}


def parse_user_boxes(
    box: BoxArgument | Sequence[BoxArgument],
    click: BoxArgument | Sequence[BoxArgument],
    clip: VideoSegment,
    frame: int,
    track_id: int,
    label: str,
) -> Tubelets:
    """The drawn boxes for `follow`'s `box` and `click`; `frame` and `track_id` are defaults.

    Each is numbers, text such as `2:10,20,30,40@150`, or a list of those.
    """
    rows, clicks = (
        _parse_rows("box", box, frame, track_id),
        _parse_rows("click", click, frame, track_id),
    )
    corners = boxes.convert_xywh_to_xyxy(rows[:, :4])
    if len(clicks):
        corners = np.vstack([corners, _locate_clicks(clicks, clip)])
    frames, ids = np.vstack([rows[:, -2:], clicks[:, -2:]]).T
    source = np.full(len(corners), Source.DRAWN)
    return Tubelets(box=corners, frame=frames, id=ids, source=source, classes=(label,))


def select_user_boxes(tracks: Tubelets, ids: Sequence[int], clip: VideoSegment) -> Tubelets:
    """The drawn boxes of these tracks (or of all), and the best box of a named track with none."""
    is_in_clip = (tracks.frame >= clip.frames.start) & (tracks.frame < clip.frames.stop)
    is_selected = (
        (tracks.source == Source.DRAWN) & is_in_clip & np.isin(tracks.id, ids or tracks.id)
    )
    for track_id in set(ids) - set(tracks.id[is_selected].tolist()):
        rows = (tracks.id == track_id) & tracks.in_view & is_in_clip
        if not rows.any():
            raise clip.create_error(f"the tracks have no box with id {track_id}")
        is_selected[np.flatnonzero(rows)[select_template_box(tracks[rows], clip)]] = True
    return tracks[is_selected]


def validate_user_boxes(user_boxes: Tubelets, clip: VideoSegment) -> None:
    """Raises TubeletError for a box that does not fit `clip`, or two of one id on one frame."""
    used_keys = set()
    for box, frame, track_id in zip(
        user_boxes.box, user_boxes.frame.tolist(), user_boxes.id.tolist(), strict=True
    ):
        name = "the box " + ",".join(f"{value:g}" for value in boxes.convert_xyxy_to_xywh(box))
        if frame not in clip.frames:
            raise clip.create_error(f"{name} is on frame {frame}, which is out of range")
        if not (np.isfinite(box).all() and (boxes.compute_box_size(box) >= MIN_BOX_SIDE).all()):
            raise clip.create_error(
                f"{name} needs a width and height of at least {MIN_BOX_SIDE} pixels"
            )
        if (boxes.compute_box_size(boxes.clip_boxes(box, *clip.size)) < MIN_BOX_SIDE).any():
            raise clip.create_error(f"{name} lies outside the frame")
        if (boxes.compute_box_size(box) > np.multiply(clip.size, MAX_BOX_TO_FRAME_RATIO)).any():
            raise clip.create_error(f"{name} is far larger than the frame")
        if (track_id, frame) in used_keys:
            raise TubeletError(
                f"object {track_id} has two boxes on frame {frame}: write X,Y,W,H@FRAME for a "
                f"correction on another frame, or {track_id + 1}:X,Y,W,H for another object"
            )
        used_keys.add((track_id, frame))


def _locate_clicks(clicks: Array, clip: VideoSegment) -> list[Array]:
    from tubelet.segmentation import click, mask_prediction

    for frame in clicks[:, 2].astype(int).tolist():
        if frame not in clip.frames:
            raise clip.create_error(f"a click is on frame {frame}, which is out of range")
    predictor = mask_prediction.load_mask_predictor()
    return [
        click.find_clicked_box(clip.read_image(int(frame)), (x, y), predictor)
        for x, y, frame, _ in clicks.tolist()
    ]


def _parse_rows(
    name: str, argument: BoxArgument | Sequence[BoxArgument], frame: int, track_id: int
) -> Array:
    """One row for each item of `argument`: its values, frame and id."""
    value_count, description = _SYNTAX[name]
    pattern = re.compile(_ID + r"[,\s]".join([_NUMBER] * value_count) + _FRAME)

    def parse_item(item: object) -> list[float]:
        if isinstance(item, str):
            if match := pattern.fullmatch(item.strip("()[] ")):
                id_text, *texts, frame_text = match.groups()
                return [*map(float, texts), int(frame_text or frame), int(id_text or track_id)]
        elif (values := np.asarray(item)).shape == (value_count,) and values.dtype.kind in "iuf":
            return [*values.tolist(), frame, track_id]
        raise TubeletError(
            f"the {name} {item!r} must be {description}, "
            "optionally with ID: before it or @FRAME after it"
        )

    is_single = isinstance(argument, str) or (
        len(argument) > 0 and isinstance(argument[0], int | float | np.number)
    )
    rows = [parse_item(item) for item in ([argument] if is_single else argument)]
    return np.reshape(rows, (-1, value_count + 2))
