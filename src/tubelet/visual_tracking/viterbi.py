"""Viterbi's algorithm over the peaks of each response map. A path may skip frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import compute_box_scale
from tubelet.visual_tracking.parameters import ViterbiParameters


class BoxMeasurement(NamedTuple):
    box: Array
    weight: float  # from 0 to 1


@dataclass(eq=False, slots=True)
class ViterbiNode:
    frame_offset: int  # from the first frame
    box: Array
    score: float  # relative to the object's reference peak
    cumulative_shift: Array  # the optical flow since the first frame; following it costs nothing
    bonus: float = 0.0  # added to its reward
    cumulative_reward: float = 0.0  # of the best path that ends here
    predecessor: ViterbiNode | None = None
    # Measurements that only some nodes get.
    registration: BoxMeasurement | None = None
    refinement: BoxMeasurement | None = None
    identity_belief: float | None = None

    def iterate_history(self) -> Iterator[ViterbiNode]:
        """The best path that ends here, backwards."""
        node: ViterbiNode | None = self
        while node:
            yield node
            node = node.predecessor


class Trellis:
    """A beam search. `best_node` ends the best path so far; later frames may overturn it."""

    def __init__(self, start: ViterbiNode, fps: float, parameters: ViterbiParameters) -> None:
        self.best_node, self._beam, self._frame_offset = start, [start], 0
        self._fps, self._parameters = fps, parameters

    def extend_paths(self, frame_offset: int, nodes: list[ViterbiNode]) -> None:
        """Gives each of `nodes`, the candidates on the next searched frame, its predecessor."""
        beam, parameters = self._beam, self._parameters
        positions = np.array([_compute_compensated_center(node) for node in beam])
        seconds = (frame_offset - np.array([node.frame_offset for node in beam])) / self._fps
        tolerances = parameters.base_tolerance + parameters.tolerance_per_second * seconds.clip(
            0, 1
        )
        rewards = np.array([self._compute_reward(node) for node in beam])
        for node in nodes:
            distances = np.hypot(*(_compute_compensated_center(node) - positions).T)
            jumps = distances / compute_box_scale(node.box) / tolerances
            totals = rewards - parameters.jump_cost * np.log1p(jumps**2)
            node.predecessor = beam[totals.argmax()]
            reward = min(node.score, parameters.max_score) - parameters.min_score
            node.cumulative_reward = totals.max() + reward + node.bonus
        self._frame_offset = frame_offset
        beam.sort(key=lambda node: -node.cumulative_reward)
        self._beam = beam[: parameters.beam_width] + nodes
        self.best_node = max(self._beam, key=self._compute_reward)

    def _compute_reward(self, node: ViterbiNode) -> float:
        has_gap = node.frame_offset < self._frame_offset
        return node.cumulative_reward - self._parameters.gap_cost * has_gap


def _compute_compensated_center(node: ViterbiNode) -> Array:
    return boxes.compute_box_center(node.box) - node.cumulative_shift
