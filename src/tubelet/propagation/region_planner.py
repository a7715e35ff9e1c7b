"""Plans detection in space: which regions of a keyframe are examined, and at what scale.

A keyframe gets up to three kinds of input. An overview is the whole frame at a low resolution. A
scan adds tiles at a high one. Both discover objects, and run only when due. Mosaics then hold
crops of known objects and unexplained changes, at the scales that suit the detector. An object
that no input examined keeps the box that optical flow propagated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Detections
from tubelet.detection.mosaic import Crops
from tubelet.detection.tiling import FrameViews, TiledDetector
from tubelet.propagation.candidate_updates import add_hints, update_candidates
from tubelet.propagation.candidates import Candidates
from tubelet.propagation.crop_selection import CropSelector, Targets
from tubelet.propagation.object_scales import ObjectScales, compute_sides
from tubelet.propagation.planner_parameters import PlannerParameters
from tubelet.propagation.targets import TargetBuilder
from tubelet.video.reader import Frame
from tubelet.vision.frame_difference import FrameDifference

MAX_CROPPED_BLOB_COUNT = 40  # with more, an overview is always cheaper
MIN_TRANSIENT_OVERLAP = 0.5  # the fraction of a new object's box that lies in changed regions
MIDWAY_PRICE_FACTOR = 2
PRICE_STEP = 0.6


@dataclass(frozen=True)
class DiscoverySchedule:
    """What the planner passes from one regular keyframe to the next. Times are in seconds."""

    overview_time: float = -np.inf
    scan_time: float = -np.inf
    scan_interval: float = 0.0
    pixel_price: float | None = None

    def derive_midway_schedule(self) -> DiscoverySchedule:
        """For a keyframe that the budget did not count on: it gets no scan, and fewer crops."""
        price = self.pixel_price or PlannerParameters.initial_pixel_price
        return replace(self, scan_interval=np.inf, pixel_price=MIDWAY_PRICE_FACTOR * price)


@dataclass(frozen=True)
class PlannedKeyframe:
    """The `detections` are the first rows of `candidates`. `image` shows the whole frame."""

    detections: Detections
    is_propagated: Array
    candidates: Candidates
    schedule: DiscoverySchedule
    image: Array


class RegionPlanner:
    """It holds no mutable state, so results depend on neither threads nor their timing."""

    parameters = PlannerParameters()

    def __init__(self, detector: TiledDetector, settings: ScanSettings, fps: float) -> None:
        self._detector, self._settings, parameters = detector, settings, self.parameters
        self._scales = ObjectScales(
            settings,
            parameters,
            detector.overview_scale,
            min(detector.frame_size),
            detector.runner.detector,
        )
        self._targets = TargetBuilder(detector, self._scales)
        rate_factor = np.clip(fps / parameters.reference_fps, 0.25, 1) ** 0.5
        self._min_price = parameters.min_pixel_price * settings.budget_reduction**3 / rate_factor
        self._budget = (
            rate_factor * parameters.crop_budget * max(settings.detail, settings.max_detail) ** 2
        )
        self._max_pixel_count = parameters.max_budget_factor * self._budget
        if settings.exhaustive:
            self._budget *= parameters.exhaustive_budget_factor

    def examine_keyframe(
        self,
        frame: Frame,
        known: Candidates,
        difference: FrameDifference | None,
        previous_box: Array,
        schedule: DiscoverySchedule | None,
    ) -> PlannedKeyframe:
        """Detects all objects on a keyframe.

        Args:
            known: The previous keyframe's candidates, with boxes propagated to this frame.
            difference: From the previous keyframe; None if this frame starts a shot.
            previous_box: The boxes of `known` on the previous keyframe.
            schedule: The previous regular keyframe's; None if no scan may run.
        """
        parameters, views = self.parameters, FrameViews(self._detector, frame)
        blobs = np.empty((0, 4))
        if difference:
            is_object = known.is_reported & (known.score >= parameters.min_hint_score)
            explained = known.box[is_object], difference.warp_boxes(previous_box[is_object])
            blobs = self._targets.find_blobs(np.vstack(explained), difference)
        schedule = self._discover(views, known, difference, blobs, schedule, frame.time)
        price = max(schedule.pixel_price or parameters.initial_pixel_price, self._min_price)

        def plan_crops() -> tuple[Candidates, Crops]:
            candidates = add_hints(known, views.views, self._scales, frame.time)
            urgencies = self._targets.compute_urgencies(candidates, difference, frame.time)
            targets = Targets.concatenate(
                self._targets.build_object_targets(candidates, urgencies, views.views),
                self._targets.build_blob_targets(blobs, views.views),
            )
            min_price = self._min_price
            if views.has_overview:
                min_price *= self._scales.compute_price_factor(candidates)
            return candidates, self._make_selector(candidates).select(
                targets,
                max(price, min_price),
                self._max_pixel_count,
                is_optional=views.has_overview,
            )

        candidates, crops = plan_crops()
        if not views.has_overview and self._is_overview_better(
            crops, parameters.max_crop_fractions[0]
        ):
            views.add_overview(self._scales.choose_overview_fraction(known))
            schedule = replace(schedule, overview_time=frame.time)
            candidates, crops = plan_crops()
        views.add_mosaics(crops)
        hints = candidates[len(known) :]
        candidates = Candidates.concatenate([known, hints.replace(score=0 * hints.score)])
        keyframe = self._finish_keyframe(frame, candidates, views)
        if schedule.scan_time == frame.time:
            interval = self._choose_scan_interval(keyframe.candidates, schedule.scan_interval)
            return replace(keyframe, schedule=replace(schedule, scan_interval=interval))
        # Dual ascent: the price follows demand, so that the mean cost meets the budget.
        price *= np.exp(PRICE_STEP * min(crops.pixel_counts.sum() / self._budget - 1, 1.5))
        return replace(
            keyframe, schedule=replace(schedule, pixel_price=min(price, parameters.max_pixel_price))
        )

    def examine_between(
        self, frame: Frame, agreed: Candidates, suspects: Candidates
    ) -> PlannedKeyframe:
        """Detects between two keyframes, only round the `suspects`, on which the two disagree."""
        views = FrameViews(self._detector, frame)
        targets = self._targets.build_object_targets(suspects, 1, [])
        price = self._min_price * max(targets.weight.sum() / 12, 0.3)
        selector = self._make_selector(Candidates.concatenate([agreed, suspects]))
        crops = selector.select(targets, price, self._budget / 2)
        if self._is_overview_better(crops, self.parameters.max_crop_fractions[1]):
            views.add_overview(self._scales.choose_overview_fraction(suspects))
            targets = self._targets.build_object_targets(suspects, 1, views.views)
            price = max(price, self._min_price * self._scales.compute_price_factor(suspects))
            crops = selector.select(targets, price, self._budget / 2, is_optional=True)
        views.add_mosaics(crops)
        return self._finish_keyframe(frame, agreed, views)

    def has_transient_object(
        self, frame: Frame, known: Candidates, images: Sequence[Array]
    ) -> bool:
        """Whether `frame` may show an object that is neither `known` nor on the keyframes.

        `images` are the earlier keyframe, `frame` and the later keyframe, in gray.
        """
        if not len(blobs := self._targets.find_transient_blobs(known, images)):
            return False
        views = FrameViews(self._detector, frame)
        if self._is_overview_cheaper(blobs, known):
            if not self._scales.has_mostly_small_objects(known):
                return True  # a keyframe then costs little more than the test
            views.add_overview(0)
        else:
            targets, selector = (
                self._targets.build_blob_targets(blobs, []),
                self._make_selector(known),
            )
            views.add_mosaics(selector.select(targets, self._min_price, self._budget / 2))
        hints = add_hints(known, views.views, self._scales, frame.time)[len(known) :]
        box = self._scales.select_objects(hints).box
        overlaps = boxes.compute_intersection_area(box[:, None], blobs).sum(axis=1)
        return bool((overlaps > MIN_TRANSIENT_OVERLAP * boxes.compute_box_area(box)).any())

    def _discover(
        self,
        views: FrameViews,
        known: Candidates,
        difference: FrameDifference | None,
        blobs: Array,
        previous: DiscoverySchedule | None,
        time: float,
    ) -> DiscoverySchedule:
        """Adds an overview and a scan to `views`, if they are due."""
        schedule = previous or DiscoverySchedule()
        is_scan_due = previous is not None and time - previous.scan_time > previous.scan_interval
        is_scan_due &= difference is None or len(blobs) > 0  # else it would find the same again
        overview_age = time - schedule.overview_time
        if difference is None or self._settings.exhaustive:
            is_coarse = False
        elif (
            is_scan_due
            or overview_age >= self.parameters.overview_intervals[difference.is_camera_moving]
            or self._is_overview_cheaper(blobs, known)
        ):
            # Where most objects are small, every other overview only has to catch large ones.
            is_coarse = is_scan_due or overview_age < self.parameters.coarse_overview_interval
            is_coarse &= self._scales.has_mostly_small_objects(known)
        else:
            return schedule
        views.add_overview(0 if is_coarse else self._scales.choose_overview_fraction(known))
        if previous and difference is None:
            is_scan_due |= self._scales.count_small_objects(views.views[0].detections) > 1
        if is_scan_due:
            views.add_scan()
            return replace(schedule, overview_time=time, scan_time=time)
        return schedule if is_coarse else replace(schedule, overview_time=time)

    def _is_overview_cheaper(self, blobs: Array, known: Candidates) -> bool:
        """Whether crops of the blobs would cost nearly as much as an overview, which shows all."""
        if self._detector.has_fixed_size or len(blobs) > MAX_CROPPED_BLOB_COUNT:
            return True
        targets = self._targets.build_blob_targets(blobs, [])
        limit = 0.5 * float(self._detector.overview_pixel_count)
        if (boxes.compute_box_area(targets.box) * self._detector.overview_scale**2 > limit).any():
            return True
        crops = self._make_selector(known).select(targets, self._min_price / 2, limit)
        return bool(crops.pixel_counts.sum() > limit)

    def _is_overview_better(self, crops: Crops, max_fraction: float) -> bool:
        """Whether the crops that an overview could replace cost over `max_fraction` of one.

        The whole frame has more context, so its boxes and scores are more accurate.
        """
        replaceable = crops[crops.scale < 1.35 * self._detector.overview_scale]
        return bool(
            replaceable.pixel_counts.sum() > max_fraction * self._detector.overview_pixel_count
        )

    def _choose_scan_interval(self, candidates: Candidates, interval: float) -> float:
        """The interval grows, up to `max_scan_interval`, while scans find few new objects."""
        parameters = self.parameters
        new_count = self._scales.count_small_objects(candidates[candidates.hit_count == 1])
        known_count = self._scales.count_small_objects(candidates[candidates.hit_count > 1])
        if new_count > 1 + parameters.min_scan_yield * known_count:
            return parameters.min_scan_interval
        return min(
            2 * max(interval, 2 * parameters.min_scan_interval), parameters.max_scan_interval
        )

    def _make_selector(self, candidates: Candidates) -> CropSelector:
        scale_range = self._detector.min_scale, self._scales.compute_max_scale(candidates)
        canvas_sizes = self._detector.canvas_sizes
        return CropSelector(
            self._settings.object_size, scale_range, canvas_sizes[0], canvas_sizes[-1]
        )

    def _finish_keyframe(
        self, frame: Frame, candidates: Candidates, views: FrameViews
    ) -> PlannedKeyframe:
        if not views.has_overview and self._has_truncated_object(views, candidates):
            views.add_overview(self._scales.choose_overview_fraction(candidates))
        detections = views.fuse(self._settings.object_size, keep_all=self._settings.exhaustive)
        detections = self._scales.apply_scene_prior(detections, candidates)
        detections = detections[detections.score >= self.parameters.min_reported_score]
        candidates, is_propagated = update_candidates(
            candidates, detections, views.views, self._scales, frame
        )
        reported = candidates[candidates.is_reported].to_detections(frame.index)
        return PlannedKeyframe(
            reported, is_propagated, candidates, DiscoverySchedule(), views.image
        )

    def _has_truncated_object(self, views: FrameViews, known: Candidates) -> bool:
        """Whether a crop cut a large object that no other box accounts for."""
        if not views.views:
            return False
        box = self._scales.select_objects(
            Detections.concatenate([view.truncated for view in views.views])
        ).box
        min_side = self.parameters.sufficient_scale_fraction * self._settings.object_size
        box = box[compute_sides(box) * self._detector.overview_scale > min_side]
        is_unexamined = known.is_reported & ~self._scales.find_resolved(known.box, views.views)
        others = np.vstack(
            [known.box[is_unexamined], *(view.detections.box for view in views.views)]
        )
        overlap = boxes.compute_intersection_area(box[:, None], others).max(axis=1, initial=0)
        return bool((overlap < 0.6 * boxes.compute_box_area(box)).any())
