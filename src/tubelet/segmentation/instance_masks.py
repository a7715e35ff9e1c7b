"""Adds masks to tracks, streaming the video one keyframe interval at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.masks import MaskStore
from tubelet.core.progress import iterate_with_progress
from tubelet.core.tables import NO_ID, Tubelets
from tubelet.core.threads import count_usable_cores
from tubelet.segmentation.mask_prediction import (
    MaskLogits,
    MaskPredictor,
    PredictionParameters,
    compute_crop_regions,
    load_mask_predictor,
    predict_box_mask,
)
from tubelet.segmentation.mask_propagation import PropagationParameters, propagate_masks
from tubelet.segmentation.ownership import OwnershipParameters, assign_pixels
from tubelet.video.reader import Video


@dataclass(frozen=True)
class SegmentationParameters:
    keyframe_interval: int = 8  # frames, at most; one interval's images are held in memory
    prediction: PredictionParameters = PredictionParameters()
    propagation: PropagationParameters = PropagationParameters()
    ownership: OwnershipParameters = OwnershipParameters()


DEFAULT_PARAMETERS = SegmentationParameters()


def add_masks(
    tracks: Tubelets,
    video: Video,
    predictor: MaskPredictor | None = None,
    parameters: SegmentationParameters = DEFAULT_PARAMETERS,
) -> Tubelets:
    """`tracks` with a disjoint mask on each row that is in view; `predictor` defaults to SAM 2.1.

    The masks are kept in a temporary file, and only one interval's images in memory.
    """
    info = replace(tracks.video, width=video.info.width, height=video.info.height)
    tracks = tracks.replace(video=info, mask=None)
    masks, store = np.full(len(tracks), None), MaskStore()
    for rows, logits in iterate_mask_logits(tracks, video, predictor, parameters):
        frame_masks = assign_pixels(tracks[rows], logits, parameters.ownership)
        masks[rows] = [store.add_mask(mask) for mask in frame_masks]
    return tracks.replace(mask=masks)


def find_segmentable_rows(tracks: Tubelets) -> Array:
    """The indices of the rows that are in view and intersect the frame, in frame order."""
    box = boxes.clip_boxes(tracks.box, tracks.video.width, tracks.video.height)
    rows = np.flatnonzero(tracks.in_view & (boxes.compute_box_area(box) > 0))
    return rows[np.argsort(tracks.frame[rows], kind="stable")]


def count_streams(tracks: Tubelets) -> int:
    """How many tracks to segment at once. Fewer than the cores each get several threads."""
    frame_count = max(len(np.unique(tracks.frame)), 1)
    return int(np.clip(round(len(tracks) / frame_count), 1, count_usable_cores()))


def iterate_mask_logits(
    tracks: Tubelets,
    video: Video,
    predictor: MaskPredictor | None,
    parameters: SegmentationParameters,
) -> Iterator[tuple[Array, list[MaskLogits]]]:
    """For each frame that has segmentable rows: those row indices, and their masks.

    `tracks.video` must have the frame size. Masks of different rows may overlap.
    """
    all_rows = find_segmentable_rows(tracks)
    if not len(all_rows):
        return
    row_frames, stream_count = tracks.frame[all_rows], count_streams(tracks)
    predict = partial(
        predict_box_mask,
        predictor or load_mask_predictor(stream_count),
        parameters=parameters.prediction,
    )
    images: dict[int, Array] = {}
    masks: dict[int, MaskLogits] = {}  # by row; between intervals, those of the shared frame

    def find_rows(first_frame: int, last_frame: int) -> Array:
        return all_rows[slice(*np.searchsorted(row_frames, [first_frame, last_frame + 1]))]

    def segment_run(rows: Array) -> list[MaskLogits]:
        box, run_images = tracks.box[rows], [images[index] for index in tracks.frame[rows]]
        height, width = run_images[0].shape[:2]
        regions = compute_crop_regions(box, width, height, parameters.prediction.context)

        return propagate_masks(
            run_images,
            regions,
            masks.get(rows[0]),
            lambda index: predict(run_images[index], box[index], regions[index]),
            parameters.propagation,
        )

    def flush_interval() -> Iterator[tuple[Array, list[MaskLogits]]]:
        nonlocal images, masks
        first, last = min(images), max(images)
        is_first_done = bool(masks)
        runs = _split_runs(tracks, find_rows(first, last))
        for rows, run_masks in zip(runs, list(pool.map(segment_run, runs)), strict=True):
            masks.update(zip(rows.tolist(), run_masks, strict=True))
        for index in list(images)[is_first_done:]:
            rows = find_rows(index, index)
            yield rows, [masks[row] for row in rows]
        images, masks = {last: images[last]}, {row: masks[row] for row in find_rows(last, last)}

    frames = video.iterate_frames(
        int(row_frames[0]),
        int(row_frames[-1]) + 1,
        select=lambda index: len(find_rows(index, index)) > 0,
    )
    frame_count, pool = np.count_nonzero(np.diff(row_frames)) + 1, ThreadPoolExecutor(stream_count)
    try:
        for frame in iterate_with_progress(frames, "Segmenting", int(frame_count)):
            images[frame.index] = frame.to_rgb()
            if frame.index - min(images) >= parameters.keyframe_interval:
                yield from flush_interval()
        if images:
            yield from flush_interval()
    finally:
        pool.shutdown(cancel_futures=True)


def _split_runs(tracks: Tubelets, rows: Array) -> list[Array]:
    """Groups `rows` into runs of one id on consecutive frames. An unlinked row is its own run."""
    rows = rows[np.lexsort((tracks.frame[rows], tracks.id[rows]))]
    ids, frames = tracks.id[rows], tracks.frame[rows]
    is_break = (np.diff(ids) != 0) | (np.diff(frames) != 1) | (ids[1:] == NO_ID)
    return np.split(rows, np.flatnonzero(is_break) + 1)
