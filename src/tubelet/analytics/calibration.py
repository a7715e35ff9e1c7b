"""Converts pixels to lengths, by a scale or by a ground-plane homography."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tubelet.analytics.geometry import convert_to_list
from tubelet.config.measurement import MeasurementSettings
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.polygons import parse_number, split_coordinates

type GroundInput = str | Iterable[Any]  # each point is "x,y=X,Y" or four numbers


class Calibration:
    """`unit` is the unit of `project_points`, and `point` the box point that is measured."""

    def __init__(self, settings: MeasurementSettings, ground: GroundInput | None) -> None:
        """Raises `TubeletError` for both a scale and `ground`, or a unit with neither."""
        self._scale, self._homography = settings.scale, None
        if ground is not None:
            from tubelet.analytics.homography import GroundHomography

            if settings.scale:
                raise TubeletError("give a scale or ground points, not both")
            self._homography = GroundHomography(_parse_ground_points(ground))
        self.is_calibrated = bool(self._scale or self._homography)
        if not self.is_calibrated:
            settings.reject_options(["unit"], "without --scale or --ground")
        self.unit = settings.unit if self.is_calibrated else "px"
        self.point = settings.point or ("bottom" if self._homography else "centre")

    def project_points(self, points: Array, pixel_aspect: float) -> Array:
        """`points` (n, 2) in pixels, converted to `unit`; NaN above the ground's horizon."""
        if self._homography:
            return self._homography.project_points(points)
        return points * [self._scale * pixel_aspect, self._scale] if self._scale else points


def _parse_ground_points(ground: GroundInput) -> Array:
    correspondences = []
    for point in ground.split() if isinstance(ground, str) else convert_to_list(ground, "ground"):
        tokens = split_coordinates(point.replace("=", ",") if isinstance(point, str) else point)
        if len(tokens) != 4:
            raise TubeletError(
                f"the ground point {point!r} must be x,y=X,Y: pixels, then ground coordinates"
            )
        correspondences.append([parse_number(token, "a ground point") for token in tokens])
    return np.array(correspondences).reshape(-1, 4)
