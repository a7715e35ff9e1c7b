"""The steps of Kang et al. 2016 that read pixels. Each saves checkpoints as it proceeds."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Self

import numpy as np

from tubelet.association.anchors import propose_tubelets
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.class_names import match_classes
from tubelet.core.probability import convert_margin_to_probability
from tubelet.core.progress import create_progress_bar
from tubelet.core.protocols import AnchorTracker, BoxScorer
from tubelet.core.scored_tubelet import MarginDetections, TubeletSeries
from tubelet.core.tables import Table, group_rows
from tubelet.core.threads import count_usable_cores, limit_blas_threads
from tubelet.detection.few_shot.box_scorer import CropScorer
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.detection.few_shot.window_classifier import WindowScorer
from tubelet.detection.selective_search import run_selective_search
from tubelet.fitting.examples import compute_box_scale_factors, compute_working_size, read_frames_at
from tubelet.fitting.few_shot import ProposalGenerator
from tubelet.postprocessing import max_pooling
from tubelet.video.frame_source import VideoSegment
from tubelet.visual_tracking.driver import AnchorTrackerFactory, track_from_anchor

CHECKPOINT_FRAME_COUNT = 24

type Arrays = dict[str, Array]


def load_or_compute(
    checkpoints: CheckpointStore | None,
    segment: VideoSegment,
    name: str,
    compute: Callable[[], Arrays],
) -> Arrays:
    """Returns the checkpoint `name`, computing and saving it with the decode errors if absent."""
    if checkpoints and (arrays := checkpoints.load_checkpoint(name)):
        segment.restore_decode_errors(arrays)
        return {
            key: arrays[key] for key in arrays.keys() - segment.decode_errors.to_arrays().keys()
        }
    arrays = compute()
    if checkpoints:
        checkpoints.save_checkpoint(name, arrays | segment.decode_errors.to_arrays())
    return arrays


@dataclass(frozen=True)
class KangSteps:
    """Steps 1 to 4 on one video segment. Tables are in the video's pixels.

    The proposal generator and both scorers receive images at `resolution`, and the scorers have a
    column for each of `classes`.
    """

    segment: VideoSegment
    settings: Kang2016Settings
    classes: tuple[str, ...]
    resolution: float
    generate_proposals: ProposalGenerator
    proposal_filter: BoxScorer
    scorer: BoxScorer
    tracker: AnchorTracker
    checkpoints: CheckpointStore | None = None

    @classmethod
    def from_detector(
        cls,
        segment: VideoSegment,
        settings: Kang2016Settings,
        detector: FewShotDetector,
        checkpoints: CheckpointStore | None = None,
    ) -> Self:
        """Uses Selective Search, the two classifiers of `detector` and `follow`'s tracker."""
        model, networks = detector.model, detector.networks
        create_tracker = AnchorTrackerFactory(networks.backbone)
        return cls(
            segment,
            settings,
            model.classes,
            model.resolution,
            partial(run_selective_search, long_side=settings.proposal_side),
            WindowScorer(networks.backbone, model.window_classifier),
            CropScorer(networks.fast_dino, model.crop_classifier),
            partial(track_from_anchor, create_tracker, segment, min_score=settings.stop_below),
            checkpoints,
        )

    def build_tubelet_variants(self) -> list[TubeletSeries]:
        """Runs all four steps. Returns the tubelets after R(n, r) and after O(t), as enabled."""
        settings, variants = self.settings, []
        detections = self.detect_objects(self.segment.frames)
        tubelets, box, margin = self.score_tubelets(self.track_anchors(detections))
        if settings.perturbations:
            variants.append(max_pooling.max_pool_candidates(tubelets, box, margin))
        if settings.replace_iou < 1:
            variants.append(
                max_pooling.pool_overlapping_detections(tubelets, detections, settings.replace_iou)
            )
        return variants or [tubelets]

    def detect_objects(self, frame_indices: Sequence[int]) -> MarginDetections:
        """Steps 1 and 2: the proposals that are not easy negatives, scored once for each class."""
        settings, class_count = self.settings, len(self.classes)
        all_classes = Table(
            box=np.zeros((class_count, 4)), class_id=np.arange(class_count), classes=self.classes
        )
        class_ids = np.flatnonzero(match_classes(all_classes, settings.classes))

        def detect_frame(frame_index: int, image: Array) -> Arrays:
            box = self.generate_proposals(image)
            filter_margins = self.proposal_filter.score_boxes(image, box)[:, class_ids].max(axis=1)
            rows = np.argsort(-filter_margins, kind="stable")[: settings.proposals]
            box = box[rows[filter_margins[rows] >= settings.easy_margin]]
            return {
                "box": np.repeat(box / self._scale_factors, len(class_ids), axis=0),
                "frame": np.full(len(box) * len(class_ids), frame_index),
                "class_id": np.tile(class_ids, len(box)),
                "margin": self.scorer.score_boxes(image, box)[:, class_ids].ravel(),
            }

        empty = MarginDetections.empty(classes=self.classes, video=self.segment.video.info)
        chunks = self._map_frames("Scoring proposals", frame_indices, detect_frame)
        return MarginDetections.concatenate(
            [empty, *(empty.replace(score=None, **chunk) for chunk in chunks)]
        )

    def track_anchors(self, detections: MarginDetections) -> TubeletSeries:
        """Step 3: tubelets that are not scored yet."""

        def track_anchor(frame_index: int, box: Array, direction: int) -> Table:
            def compute() -> Arrays:
                track = self.tracker(frame_index, box, direction)
                return {"box": track.box, "score": track.score}

            name = f"track-{frame_index}-{box.tobytes().hex()}-{direction}"
            arrays = load_or_compute(self.checkpoints, self.segment, name, compute)
            return Table(box=arrays["box"], score=arrays["score"])

        settings = self.settings
        tubelets = propose_tubelets(
            detections, track_anchor, settings.anchors, settings.anchor_margin, settings.anchor_iou
        )
        return tubelets.replace(time=self.segment.times[tubelets.frame])

    def score_tubelets(self, tubelets: TubeletSeries) -> tuple[TubeletSeries, Array, Array]:
        """Scores each tubelet box and its perturbations, for the tubelet's class.

        Returns the scored tubelets, which are the paper's baseline, and the boxes (rows, n, 4) and
        margins (rows, n) of R(n, r).
        """
        count, ratio = self.settings.perturbations, self.settings.perturb_ratio
        rows_by_frame = dict(group_rows(tubelets.frame))

        def score_frame(frame_index: int, image: Array) -> Arrays:
            rows = rows_by_frame[frame_index]
            perturbed = max_pooling.perturb_boxes(tubelets.box[rows], count, ratio, frame_index)
            # The tubelets' own boxes come first, so that the scorer centers its crops on them.
            box = np.concatenate([tubelets.box[None, rows], perturbed.swapaxes(0, 1)])
            box = boxes.clip_boxes(box, *self.segment.size)
            margins = self.scorer.score_boxes(image, box.reshape(-1, 4) * self._scale_factors)
            margins = margins.reshape(1 + count, len(rows), -1)
            margin = margins[:, np.arange(len(rows)), tubelets.class_id[rows]]
            return {"rows": rows, "box": box.swapaxes(0, 1), "margin": margin.T}

        box = np.repeat(tubelets.box[:, None], 1 + count, axis=1)
        margin = np.zeros(box.shape[:2])
        for chunk in self._map_frames("Scoring tubelets", list(rows_by_frame), score_frame):
            box[chunk["rows"]], margin[chunk["rows"]] = chunk["box"], chunk["margin"]
        score = convert_margin_to_probability(margin[:, 0])
        return tubelets.replace(margin=margin[:, 0], score=score), box[:, 1:], margin[:, 1:]

    @property
    def _image_size(self) -> tuple[int, int]:
        return compute_working_size(self.segment.video, self.resolution)

    @property
    def _scale_factors(self) -> Array:
        return compute_box_scale_factors(self.segment.video, self._image_size)

    def _map_frames(
        self, title: str, frame_indices: Sequence[int], process: Callable[[int, Array], Arrays]
    ) -> Iterator[Arrays]:
        """Calls `process` on each frame, on all cores. Yields its results joined for each chunk."""
        core_count = count_usable_cores()

        def process_chunk(indices: tuple[int, ...]) -> Arrays:
            frames = read_frames_at(self.segment.video, np.array(indices))
            inputs = ((frame.index, frame.to_rgb(self._image_size)) for frame in frames)
            results = []
            with limit_blas_threads(), ThreadPoolExecutor(core_count) as pool:
                for result in pool.map(lambda item: process(*item), inputs, buffersize=core_count):
                    results.append(result)
                    progress.update()
            keys = results[0] if results else ()
            return {key: np.concatenate([result[key] for result in results]) for key in keys}

        with create_progress_bar(title, len(frame_indices)) as progress:
            for indices in batched(frame_indices, CHECKPOINT_FRAME_COUNT, strict=False):
                name = f"{process.__name__}-{indices[0]}"
                expected_count, compute = progress.n + len(indices), partial(process_chunk, indices)
                if chunk := load_or_compute(self.checkpoints, self.segment, name, compute):
                    yield chunk
                progress.update(expected_count - progress.n)
