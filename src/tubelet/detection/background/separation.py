"""Follows objects from blob to blob, and separates those that touch with a Gaussian mixture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count as count_from

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.detection.background.blobs import Blob
from tubelet.detection.background.model import BackgroundModel

SHAPE_UPDATE_RATE = 0.2  # of the moving averages of an isolated object's area and axes
VELOCITY_UPDATE_RATE = 0.5
EM_ITERATIONS, INITIAL_EM_ITERATIONS = 3, 15
MAX_POINTS_PER_OBJECT = 120
MIN_VISIBLE_FRACTION = 0.15  # of the others' area, that a blob must add for its smallest object
PIXEL_VARIANCE = 1 / 12


@dataclass
class ObjectState:
    """An object's core as an ellipse, in pixels at the working resolution and frames."""

    tracklet_id: int
    area: float
    center: Array
    variances: Array = field(default_factory=lambda: np.ones(2))  # major and minor axis
    angle: float = 0.0  # of the major axis, in radians
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    box: Sequence[float] = (0, 0, 0, 0)
    hidden_frame_count: int = 0


class ObjectSeparator:
    """Takes each frame's blobs in order. `count` is the number of objects, if it is known.

    Objects that enter one blob stay separate objects: each is a mixture component that keeps the
    area and axes which it had when alone, and starts from its predicted position. If objects are
    counted or all of one size, a blob that is too large for its objects is given more.
    """

    def __init__(self, model: BackgroundModel, count: int | None, fps: float) -> None:
        self._parameters, self._unit_area = model.parameters, model.core_area
        self._max_count = count or (np.inf if model.has_uniform_size else 0)
        self._max_hidden_frames = round(self._parameters.occlusion_timeout * fps)
        self._objects: list[ObjectState] = []
        self._tracklet_ids = count_from()

    def update(self, blobs: Sequence[Blob]) -> list[ObjectState]:
        """The objects in this frame's `blobs`. The next call modifies them."""
        groups = self._assign_objects(blobs)
        has_new_blob = not all(groups)
        for blob, group in zip(blobs, groups, strict=True):
            if len(group) > 1:
                self._drop_hidden_object(blob, group, at_once=has_new_blob)
        object_count = sum(max(len(group), 1) for group in groups)
        for blob, group in sorted(zip(blobs, groups, strict=True), key=lambda x: -x[0].core_area):
            known_count = len(group)
            if not group:
                group.append(self._create_object(blob.core_area))
            while object_count < self._max_count and self._has_surplus(blob, group):
                for state in group:
                    state.area = min(state.area, blob.core_area / (len(group) + 1))
                group.append(self._create_object(self._unit_area))
                object_count += 1
            previous_centers = [state.center for state in group[:known_count]]
            if len(group) == 1:
                _fit_single_object(blob, group[0], SHAPE_UPDATE_RATE if known_count else 1)
            else:
                _fit_mixture(blob, group, known_count)
            for state, previous in zip(group, previous_centers, strict=False):
                state.velocity += VELOCITY_UPDATE_RATE * (state.center - previous - state.velocity)
        self._objects = [state for group in groups for state in group]
        return self._objects

    def _create_object(self, area: float) -> ObjectState:
        return ObjectState(next(self._tracklet_ids), area, np.zeros(2))

    def _assign_objects(self, blobs: Sequence[Blob]) -> list[list[ObjectState]]:
        """For each blob, the objects whose predicted centers are in it or nearest to it."""
        groups: list[list[ObjectState]] = [[] for _ in blobs]
        if not (blobs and self._objects):
            return groups
        corners = np.array([blob.corner for blob in blobs])
        half_sizes = np.array([blob.mask.shape[::-1] for blob in blobs]) / 2
        predicted = np.array([state.center + state.velocity for state in self._objects])
        gaps = (np.abs(predicted[:, None] - corners - half_sizes) - half_sizes).max(axis=2)
        for state, point, gap in zip(self._objects, predicted.tolist(), gaps, strict=True):
            radius = state.area**0.5 / 2
            candidates = (gap < radius).nonzero()[0].tolist()
            if len(candidates) > 1:
                candidates.sort(key=lambda k: -cv2.pointPolygonTest(blobs[k].contour, point, True))
            if candidates:
                groups[candidates[0]].append(state)
        return groups

    def _drop_hidden_object(self, blob: Blob, group: list[ObjectState], *, at_once: bool) -> None:
        """Removes objects for which `blob` has no area: they left it, or were fragments."""
        while len(group) > 1:
            areas = sorted(state.area for state in group)
            is_hidden = blob.core_area < sum(areas[1:]) + MIN_VISIBLE_FRACTION * areas[0]
            is_hidden |= blob.core_area < (len(group) - 1 + MIN_VISIBLE_FRACTION) * self._unit_area
            for state in group:
                state.hidden_frame_count = (state.hidden_frame_count + 1) * is_hidden
            hidden_frame_count = min(state.hidden_frame_count for state in group)
            if not (is_hidden and (at_once or hidden_frame_count > self._max_hidden_frames)):
                return
            points = _list_points(blob.core, blob)
            support = [
                np.sum(np.hypot(*(points - state.center - state.velocity).T) < state.area**0.5 / 2)
                for state in group
            ]
            del group[np.argmin(support)]

    def _has_surplus(self, blob: Blob, group: Sequence[ObjectState]) -> bool:
        parameters, unit = self._parameters, self._unit_area
        explained = sum(min(state.area, parameters.max_single_area * unit) for state in group)
        explained = max(explained, (len(group) - 1 + parameters.max_single_area) * unit)
        return blob.core_area > explained + parameters.min_surplus_area * unit


def _fit_single_object(blob: Blob, state: ObjectState, update_rate: float) -> None:
    moments, (left, top) = cv2.moments(blob.core, True), blob.corner
    area = moments["m00"]
    state.center = np.array([left + moments["m10"] / area, top + moments["m01"] / area])
    state.angle, variances = _compute_axes(*(moments[k] / area for k in ("mu20", "mu11", "mu02")))
    state.variances = state.variances + update_rate * (variances - state.variances)
    state.area += update_rate * (area - state.area)
    x, y, width, height = cv2.boundingRect(blob.mask)
    state.box = left + x, top + y, left + x + width, top + y + height
    state.hidden_frame_count = 0


def _fit_mixture(blob: Blob, group: Sequence[ObjectState], known_count: int) -> None:
    """Expectation-maximization of the centers and angles of `group`, on the blob's core.

    The objects from index `known_count` on are new. With any such, the axes are estimated too.
    """
    points = _list_points(blob.core, blob)
    points = points[:: max(len(points) // (MAX_POINTS_PER_OBJECT * len(group)), 1)]
    centers = np.array([state.center + state.velocity for state in group])
    variances = np.array([state.variances for state in group])
    angles = np.array([state.angle for state in group])
    areas = np.array([state.area for state in group])
    has_new_objects = known_count < len(group)
    if has_new_objects:
        variances[:] = areas[:, None] / (4 * np.pi)  # discs
        for index in range(known_count, len(group)):  # farthest-point initialization
            others = centers[:index] if index else points.mean(axis=0)[None]
            distances = np.linalg.norm(points[:, None] - others, axis=2).min(axis=1)
            centers[index] = points[distances.argmax()]
    for _ in range(INITIAL_EM_ITERATIONS if has_new_objects else EM_ITERATIONS):
        distances = _compute_squared_distances(points, centers, angles, variances)
        weights = np.exp((distances.min(axis=0) - distances) / 2) + 1e-9
        weights /= weights.sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
        centers = weights @ points
        x, y = points.T[:, None] - centers.T[..., None]
        angles, measured = _compute_axes(
            *((weights * m).sum(axis=1) for m in (x * x, x * y, y * y))
        )
        if has_new_objects:
            variances = measured.T
    outline = _list_points(blob.mask, blob)
    owners = _compute_squared_distances(outline, centers, angles, variances).argmin(axis=0)
    for index, state in enumerate(group):
        state.center, state.angle, state.variances = centers[index], angles[index], variances[index]
        # The ellipse's own extent stands in for a part that another object hides.
        direction = np.array([np.cos(state.angle), np.sin(state.angle)]) ** 2
        radii = 2 * np.sqrt(direction * state.variances[0] + direction[::-1] * state.variances[1])
        extent = np.vstack([outline[owners == index], state.center - radii, state.center + radii])
        state.box = *extent.min(axis=0), *extent.max(axis=0) + 1


def _list_points(mask: Array, blob: Blob) -> Array:
    """The x and y in the frame of the nonzero pixels of one of the blob's masks."""
    return cv2.findNonZero(mask).reshape(-1, 2) + np.array(blob.corner, float)


def _compute_axes[T: (float, Array)](xx: T, xy: T, yy: T) -> tuple[T, Array]:
    """The major axis's angle, and the variances along both axes, from second central moments."""
    mean, radius = (xx + yy) / 2 + PIXEL_VARIANCE, (((xx - yy) / 2) ** 2 + xy**2) ** 0.5
    return np.arctan2(2 * xy, xx - yy) / 2, np.array([mean + radius, mean - radius])


def _compute_squared_distances(
    points: Array, centers: Array, angles: Array, variances: Array
) -> Array:
    """Squared Mahalanobis distances, (ellipses, points)."""
    x, y = points.T[:, None] - centers.T[..., None]
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    return (x * cos + y * sin) ** 2 / variances[:, :1] + (y * cos - x * sin) ** 2 / variances[:, 1:]
