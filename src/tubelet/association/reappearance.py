"""The log-odds that a track continues an earlier one, across a gap of any length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tubelet.association.appearance_likelihood import AppearanceLikelihood
from tubelet.association.motion_model import BOTTOM, CENTER_X, HEIGHT, WIDTH
from tubelet.association.track_summary import TrackSummary
from tubelet.core.boxes import Array

HEAD_BLOCK_SIZE = 32
POSITION_CHANNELS, POSITION_SCALES = [CENTER_X, BOTTOM, HEIGHT], [WIDTH, HEIGHT, HEIGHT]
MOTION_HORIZON_SECONDS = 4.0  # the gap at which motion explains half of the reappearances
SAME_POSITION_PROBABILITY = 0.4  # that an object returns where it left
SAME_POSITION_STD = np.array([0.6, 0.12, 0.1])  # of `POSITION_CHANNELS`, in box sides
MIN_SCENE_SIZE = np.array([12, 4, 1.5])  # the same


@dataclass(frozen=True)
class CandidateBlock:
    """Some heads and the tails before them. Other arrays are (heads, tails)."""

    heads: Array
    tails: Array
    is_valid: Array  # the tail ends before the head starts
    recency_rank: Array  # how many other tails end in between
    gap: Array  # seconds
    is_same_shot: Array
    motion_log_ratio: Array  # if the object moved on, against a uniform position
    position_log_ratio: Array  # the same, if it may also have left and returned
    appearance_log_ratio: Array


def iterate_candidate_blocks(
    summary: TrackSummary, appearance: AppearanceLikelihood | None, tracks: Array, max_rank: int
) -> Iterator[CandidateBlock]:
    """Pairs each of `tracks` with the `max_rank` of them that ended last before it started."""
    tails = tracks[np.argsort(summary.tails.frame[tracks], kind="stable")]
    heads = tracks[np.argsort(summary.heads.frame[tracks], kind="stable")]
    tail_frames = summary.tails.frame[tails]
    stops = np.searchsorted(tail_frames, summary.heads.frame[heads])
    for start in range(np.count_nonzero(stops == 0), len(heads), HEAD_BLOCK_SIZE):
        b, stop = (values[start : start + HEAD_BLOCK_SIZE, None] for values in (heads, stops))
        positions = np.arange(max(stop.min() - max_rank, 0), stop.max())
        a = tails[None, positions]
        # Tails that end on one frame share their mean rank.
        low, high = (
            np.searchsorted(tail_frames, tail_frames[positions], s) for s in ("left", "right")
        )
        gap = np.maximum(summary.heads.time[b] - summary.tails.time[a], 1e-3)
        is_same_shot = summary.heads.shot_index[b] == summary.tails.shot_index[a]
        motion, same_position = _compute_position_ratios(summary, a, b, gap)
        has_left = np.where(is_same_shot, 1 / (1 + (MOTION_HORIZON_SECONDS / gap) ** 2), 0.9)
        returned = 1 + SAME_POSITION_PROBABILITY * (same_position - 1)
        yield CandidateBlock(
            heads=b[:, 0],
            tails=a[0],
            is_valid=(positions < stop) & (positions >= stop - max_rank),
            recency_rank=np.maximum(stop - (low + high + 1) / 2, 0),
            gap=gap,
            is_same_shot=is_same_shot,
            motion_log_ratio=np.log(motion),
            position_log_ratio=np.log((1 - has_left) * motion + has_left * returned),
            appearance_log_ratio=appearance.compute_log_ratios(a, b) if appearance else 0 * gap,
        )


def _compute_position_ratios(
    summary: TrackSummary, a: Array, b: Array, gap: Array
) -> tuple[Array, Array]:
    """Returns the likelihood ratios of continued motion, and of a return to the same position."""
    start, stop = summary.tails.box_state[:, a], summary.heads.box_state[:, b]
    scale = ((start + stop) / 2)[POSITION_SCALES]
    displacement = (stop - start)[POSITION_CHANNELS] / scale
    velocity = (summary.tails.velocity[:, a] + summary.heads.velocity[:, b])[POSITION_CHANNELS] / 2
    scene_size = np.array([*summary.scene_size, 0])[:, None, None] / scale
    scene_size = np.maximum(scene_size, MIN_SCENE_SIZE[:, None, None])

    def compute_ratio(residual: Array, std: Array) -> Array:
        """Independent Student's t densities with 2 degrees of freedom, over a uniform one."""
        std = np.minimum(std, scene_size / 3)
        return (scene_size / std / (2 + (residual / std) ** 2) ** 1.5).prod(axis=0)

    log_typical = summary.motion_prior.predict_log_displacements(gap.ravel())[:, POSITION_CHANNELS]
    typical = np.exp(log_typical).reshape(2, *scale.shape)
    static_std, moving_std = (1.5 * typical + 0.05) * np.sqrt(np.maximum(gap / 5, 1))
    motion = compute_ratio(displacement, static_std)
    motion += compute_ratio(displacement - velocity * gap / scale, moving_std)
    same_position = compute_ratio(displacement, SAME_POSITION_STD[:, None, None])
    # Where many tracks start, as at a door, starting there is little evidence.
    others = summary.heads.box_state[:, None, :: len(summary) // 200 + 1]
    background = np.mean(
        (
            np.abs((others - start[:, 0, :, None])[POSITION_CHANNELS])
            < 2.5 * SAME_POSITION_STD[:, None, None] * start[POSITION_SCALES, 0, :, None]
        ).all(axis=0),
        axis=1,
    )
    excess = np.maximum(background - 1.5 / others.shape[2], 0)
    return motion / 2 + 1e-12, same_position / (1 + excess * same_position)
