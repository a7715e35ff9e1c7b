"""J and F for one sequence: all classes together, without the ground truth's void pixels."""

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.masks import Mask
from tubelet.core.tables import NO_ID, Tubelets
from tubelet.formats import GroundTruthSequence
from tubelet.formats.common import get_frame_count
from tubelet.formats.input_tracks import require_linked_tracks


def has_mask_tracks(tracks: Tubelets) -> bool:
    """Whether J and F apply: there are masks, and every row has an id."""
    return tracks.mask is not None and not (tracks.id == NO_ID).any()


def score_mask_tracks(
    ground_truth: GroundTruthSequence, predictions: Tubelets, truth_name: str, result_name: str
) -> Array:
    """J and F for each ground-truth track: (tracks, 2). The names are for messages."""
    from tubelet.metrics.segmentation import compute_track_scores

    expected, frames = ground_truth.tracks, ground_truth.annotated_frames
    for table, name in ((predictions, result_name), (expected, truth_name)):
        if table.mask is None and len(table):
            raise TubeletError(f"{name}: has no masks, which J and F need: run `tubelet segment`")
    if frames is None:
        frame_count = max(get_frame_count(expected), get_frame_count(predictions))
    else:
        frame_count, predictions = len(frames), predictions[np.isin(predictions.frame, frames)]
    predictions = _remove_void_pixels(predictions, ground_truth.ignored)
    return compute_track_scores(
        require_linked_tracks(_select_nonempty_masks(expected), truth_name),
        require_linked_tracks(_select_nonempty_masks(predictions), result_name),
        frame_count,
    )


def _select_nonempty_masks(tracks: Tubelets) -> Tubelets:
    if tracks.mask is None:
        return tracks
    return tracks[
        np.array([bool(mask and mask.area) for mask in tracks.mask], bool) & tracks.in_view
    ]


def _remove_void_pixels(predictions: Tubelets, void: Tubelets) -> Tubelets:
    if predictions.mask is None or void.mask is None:
        return predictions
    masks = predictions.mask.copy()
    for frame, void_mask in zip(void.frame[void.has_mask], void.mask[void.has_mask], strict=True):
        for row in np.flatnonzero(predictions.frame == frame):
            if mask := masks[row]:
                window, left, top = mask.decode_window()
                window &= ~void_mask.decode_region(*mask.box)
                masks[row] = Mask.from_window(window, left, top, mask.size)
    return predictions.replace(mask=masks)
