"""Rebuilds Tables 1, 2, 4 and 5 of Kang et al. 2016. Needs the `train` extra.

Each directory is a clip, a directory of clips, or ImageNet VID's ILSVRC directory, whose val split
is scored. The SVMs are fitted to DETR's boxes in each clip and see no label. A clip's fine-tuned
TCNs are trained on the other folds' clips only. Intervals are 95% bootstrap intervals over clips.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.measurement import create_temporary_directory
from benchmarks.support.tables import MarkdownTable
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.core.class_names import match_classes
from tubelet.core.probability import logit, sigmoid
from tubelet.core.protocols import SOFTMAX_THRESHOLD_RANGE
from tubelet.core.scored_tubelet import MarginDetections, TubeletSeries
from tubelet.core.tables import Detections, convert_to_tubelets
from tubelet.detection.detr import DetrDetector
from tubelet.detection.few_shot.model_file import load_model, save_model
from tubelet.detection.runner import DetectorRunner
from tubelet.detection.selective_search import run_selective_search
from tubelet.evaluation.benchmark_rules import CLASS_SYNONYMS, apply_rules
from tubelet.fitting.examples import compute_max_iou, read_frames_at
from tubelet.fitting.pseudo_labels import (
    fit_model_to_detections,
    sample_detections,
    select_sample_frames,
)
from tubelet.formats import load_ground_truth
from tubelet.formats.ground_truth import find_sequences, select_evaluation_rules
from tubelet.metrics import detection as metrics
from tubelet.pipelines.kang2016 import PER_VIDEO_FIT, PER_VIDEO_LABELING
from tubelet.pipelines.kang_steps import KangSteps
from tubelet.postprocessing import max_pooling
from tubelet.postprocessing.kang_rescoring import load_shared_tcn, rescore_with_tcn
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Video

SETTINGS = Kang2016Settings()
FOLD_COUNT, RESAMPLE_COUNT = 3, 400
TABLE_1_SUBSAMPLING = 3  # large perturbations cannot share crops, so Table 1 takes fewer frames
# The paper's mAP on ImageNet VID.
PAPER_BASELINE = 37.4
RATIOS = 0.05, 0.1, 0.2, 0.3, 0.4
PAPER_TABLE_1 = {10: (39.0, 40.3, 40.6, 39.8, 38.8), 20: (39.3, 40.9, 41.7, 40.9, 39.9)}
PAPER_TABLE_2 = {0.1: 42.9, 0.3: 44.3, 0.5: 44.5, 0.7: 41.7, 0.9: 37.2}

load_detr = cache(DetrDetector)


class ClipRun:
    """One clip's steps 1 to 4, on every `interval`-th frame. The tracker reads every frame."""

    def __init__(self, name, labels_path, interval, cache_directory, detections_directory):
        self._detections_path = detections_directory and detections_directory / f"{name}.csv"
        self.name, self.interval, self._cache_directory = name, interval, cache_directory
        self.ground_truth = load_ground_truth(labels_path)
        self.rules = select_evaluation_rules(labels_path, None)
        self.video_path = self.ground_truth.video_path or (
            labels_path.parents[3] / "Data" / Path(*labels_path.parts[-3:])
        )
        self._segment = VideoSegment(Video(self.video_path), SETTINGS)
        self.frames = self._segment.frames[::interval]
        self._label_names = {
            CLASS_SYNONYMS.get(name, name): name for name in self.ground_truth.tracks.classes
        }

    @cached_property
    def steps(self):
        """None if DETR finds none of the labeled classes."""
        path = self._cache_directory / f"{self.name}.model"
        if not path.exists():
            frames = select_sample_frames(self._segment, PER_VIDEO_LABELING)
            detections = self._read_stored_detections(frames) or self._load_table(
                "pseudo-labels",
                Detections,
                lambda: sample_detections(self._segment, load_detr(), PER_VIDEO_LABELING),
            )
            detections = detections[detections.score >= PER_VIDEO_LABELING.max_background_score]
            model = fit_model_to_detections(
                self._segment,
                detections[match_classes(detections, list(self._label_names))],
                labeling=PER_VIDEO_LABELING,
                parameters=PER_VIDEO_FIT,
                generate_proposals=partial(run_selective_search, long_side=SETTINGS.proposal_side),
            )
            if model is None:
                return None
            save_model(model, path)
        steps = KangSteps.from_detector(self._segment, SETTINGS, load_model(path))
        return replace(steps, classes=tuple(self._label_names.get(n, n) for n in steps.classes))

    @cached_property
    def detr_detections(self):
        def detect():
            video = self._segment.video
            return DetectorRunner(load_detr(), video.pixel_aspect).detect_frames(
                read_frames_at(video, np.array(self.frames)), PER_VIDEO_LABELING.detector_resolution
            )

        stored = self._read_stored_detections(self.frames)
        return stored or self._load_table(f"detr-{self.interval}", Detections, detect)

    @cached_property
    def detections(self):
        return self._load_table(
            f"detections-{self.interval}",
            MarginDetections,
            lambda: (
                self.steps.detect_objects(self.frames) if self.steps else MarginDetections.empty()
            ),
        )

    @cached_property
    def _tracks(self):
        return self._load_table(
            f"tubelets-{self.interval}",
            TubeletSeries,
            lambda: (
                self.steps.track_anchors(self.detections) if self.steps else TubeletSeries.empty()
            ),
        )

    def score_perturbations(self, ratio=SETTINGS.perturb_ratio, subsampling=1):
        """The result of `KangSteps.score_tubelets` on every `subsampling`-th scored frame."""
        interval = self.interval * subsampling
        tubelets = self._tracks[self._tracks.frame % interval == 0]
        if not len(tubelets):
            return tubelets, np.empty((0, 1, 4)), np.empty((0, 1))

        def score():
            steps = replace(self.steps, settings=replace(SETTINGS, perturb_ratio=ratio))
            scored, box, margin = steps.score_tubelets(tubelets)
            return {
                "own_margin": scored.margin,
                "score": scored.score,
                "box": box,
                "margin": margin,
            }

        arrays = self._load_arrays(f"R{ratio}-{self.interval}-{subsampling}", score)
        scored = tubelets.replace(margin=arrays["own_margin"], score=arrays["score"])
        return scored, arrays["box"], arrays["margin"]

    @cached_property
    def baseline(self):
        return self.score_perturbations()[0]

    def pool_perturbations(self, count=SETTINGS.perturbations, **options):
        tubelets, box, margin = self.score_perturbations(**options)
        return max_pooling.max_pool_candidates(tubelets, box[:, :count], margin[:, :count])

    def pool_detections(self, min_iou=SETTINGS.replace_iou):
        return max_pooling.pool_overlapping_detections(self.baseline, self.detections, min_iou)

    @cached_property
    def variants(self):
        return [self.pool_perturbations(), self.pool_detections()]

    def count_recalled(self, table):
        """The number of labels on the scored frames with a box of `table` at IoU 0.5."""
        return sum(
            np.sum(compute_max_iou(labels.box, table.box[table.frame == frame]) >= 0.5)
            for frame, labels in self.ground_truth.tracks.by_frame()
            if frame in self.frames
        )

    def _read_stored_detections(self, frames):
        """DETR's stored boxes on `frames`, calibrated as `DetectorRunner` would; None if absent."""
        if not (self._detections_path and self._detections_path.exists()):
            return None
        table = tubelet.load(self._detections_path)
        table = table[np.isin(table.frame, frames)]
        score = sigmoid(logit(table.score, 1e-6) - logit(SOFTMAX_THRESHOLD_RANGE[0]))
        return table.replace(score=score, video=self._segment.video.info)

    def _load_arrays(self, step, compute):
        path = self._cache_directory / f"{self.name}.{step}.npz"
        if not path.exists():
            np.savez(path, **compute())
        return dict(np.load(path))

    def _load_table(self, step, table_type, compute):
        def compute_arrays():
            table = compute()
            return table.columns | {"classes": np.array(table.classes, str)}

        arrays = self._load_arrays(step, compute_arrays)
        classes = arrays.pop("classes").tolist()
        return table_type(**arrays, classes=classes, video=self._segment.video.info)


@dataclass(frozen=True)
class ClassMatches:
    """The sufficient statistics of one class in one clip."""

    scores: np.ndarray
    is_true_positive: np.ndarray
    label_count: int
    localized_frame_count: int
    frame_count: int


def match_predictions(run, table, subsampling=1):
    """Returns each class's `ClassMatches`, by the rules of `tubelet eval`."""
    labels, ignored, predictions = (
        rows[rows.frame % (run.interval * subsampling) == 0]
        for rows in (run.ground_truth.tracks, run.ground_truth.ignored, table)
    )
    columns = {name: predictions.columns[name] for name in Detections.empty().columns}
    predictions = convert_to_tubelets(Detections(**columns, classes=predictions.classes))
    matches = {}
    for part in apply_rules(run.rules, labels, ignored, predictions):
        min_iou = 0.5
        if run.rules == "vid":
            thresholds = metrics.compute_vid_thresholds(part.ground_truth.box)
            min_iou = thresholds[part.pairs.ground_truth_rows]
        scores = part.predictions.score
        matches[part.label] = ClassMatches(
            scores,
            metrics.mark_true_positives(scores, part.pairs[part.pairs.iou >= min_iou]),
            len(part.ground_truth),
            metrics.count_localized_frames(part.predictions, part.pairs),
            len(np.unique(part.ground_truth.frame)),
        )
    return matches


class MethodScores:
    """One method's scores. `get_boxes` maps a `ClipRun` to its boxes before the final NMS."""

    def __init__(self, runs, get_boxes, subsampling=1, nms_iou=SETTINGS.final_iou):
        tables = [get_boxes(run) for run in runs]
        self.box_count = sum(
            np.isin(table.frame, run.frames).sum() for run, table in zip(runs, tables, strict=True)
        )
        self._matches = [
            match_predictions(run, max_pooling.apply_per_frame_nms(table, nms_iou), subsampling)
            for run, table in zip(runs, tables, strict=True)
        ]
        self.ap, self.corloc = self._pool_clips(range(len(runs)))
        self.mean_ap = float(np.mean(list(self.ap.values())))

    @cached_property
    def resampled_mean_ap(self):
        """Every method gets the same resamples, so that their differences are paired."""
        count = len(self._matches)
        resamples = np.random.default_rng(0).integers(count, size=(RESAMPLE_COUNT, count))
        return np.array([np.mean(list(self._pool_clips(rows)[0].values())) for rows in resamples])

    def format_gain(self, reference):
        low, high = np.quantile(
            self.resampled_mean_ap - reference.resampled_mean_ap, (0.025, 0.975)
        )
        return f"{self.mean_ap - reference.mean_ap:+.1f} ({low:+.1f} to {high:+.1f})"

    def _pool_clips(self, indices):
        clips, ap, corloc = [self._matches[index] for index in indices], {}, {}
        for name in sorted({name for clip in clips for name in clip}):
            group = [clip[name] for clip in clips if name in clip]
            if label_count := sum(matches.label_count for matches in group):
                ap[name] = 100 * metrics.compute_average_precision(
                    np.concatenate([matches.scores for matches in group]),
                    np.concatenate([matches.is_true_positive for matches in group]),
                    label_count,
                )
                localized_count = sum(matches.localized_frame_count for matches in group)
                corloc[name] = 100 * localized_count / sum(matches.frame_count for matches in group)
        return ap, corloc


def rescore_variants(run, class_tcns, shared_tcn):
    return TubeletSeries.concatenate(
        [rescore_with_tcn(variant, class_tcns, shared_tcn) for variant in run.variants]
    )


def cross_validate_tcns(runs):
    """Returns each clip's tubelets, rescored by TCNs that were fine-tuned on the other folds."""
    from tubelet.training.kang_tcn import compute_ground_truth_iou, fine_tune_tcn, fit_class_tcns

    results = {}
    for fold in range(min(FOLD_COUNT, len(runs))):
        test_runs = runs[fold::FOLD_COUNT]
        sequences = [
            (variant, compute_ground_truth_iou(variant, run.ground_truth.tracks))
            for run in runs
            if run not in test_runs
            for variant in run.variants
        ]
        shared_tcn = (
            sequences and fine_tune_tcn(load_shared_tcn(), sequences)
        ) or load_shared_tcn()
        names = [name for run in test_runs for name in run.baseline.classes]
        masks = [np.isin(variant.label, names) for variant, _ in sequences]
        sequences = [(t[mask], iou[mask]) for (t, iou), mask in zip(sequences, masks, strict=True)]
        class_tcns = fit_class_tcns(shared_tcn, sequences)
        print(f"Fold {fold + 1} has its own TCN for: {', '.join(class_tcns) or 'no class'}")
        results |= {run: rescore_variants(run, class_tcns, shared_tcn) for run in test_runs}
    return results


def print_recall(runs):
    frame_count = sum(len(run.frames) for run in runs)
    label_count = sum(run.count_recalled(run.ground_truth.tracks) for run in runs)
    print(f"{len(runs)} clips, {frame_count} frames, {label_count} labels")
    table = MarkdownTable("Boxes", "Per frame", "Recall, %")
    for name, get_boxes in {
        "Kept proposals": lambda run: run.detections[run.detections.class_id == 0],
        "Baseline": lambda run: run.baseline,
        "R(20, 0.1)": ClipRun.pool_perturbations,
        "O(0.5)": ClipRun.pool_detections,
    }.items():
        table.print_row(
            name,
            sum(len(get_boxes(run)) for run in runs) / frame_count,
            100 * sum(run.count_recalled(get_boxes(run)) for run in runs) / label_count,
        )


def print_table_1(runs):
    def format_cell(get_boxes, paper_map):
        return f"{MethodScores(runs, get_boxes, TABLE_1_SUBSAMPLING).mean_ap:.1f} ({paper_map})"

    table = MarkdownTable("Table 1", "Baseline", *(f"r = {ratio}" for ratio in RATIOS))
    pool = partial(ClipRun.pool_perturbations, subsampling=TABLE_1_SUBSAMPLING)
    for count, paper_maps in PAPER_TABLE_1.items():
        table.print_row(
            f"n = {count}",
            format_cell(lambda run: run.baseline, PAPER_BASELINE),
            *(
                format_cell(partial(pool, count=count, ratio=ratio), paper_map)
                for ratio, paper_map in zip(RATIOS, paper_maps, strict=True)
            ),
        )


def print_table_2(runs):
    baseline = MethodScores(runs, lambda run: run.baseline)
    table = MarkdownTable("Table 2", "mAP", "Gain", "Paper's gain")
    for min_iou, paper_map in PAPER_TABLE_2.items():
        scores = MethodScores(runs, partial(ClipRun.pool_detections, min_iou=min_iou))
        paper_gain = f"{paper_map - PAPER_BASELINE:+.1f}"
        table.print_row(f"O({min_iou})", scores.mean_ap, scores.format_gain(baseline), paper_gain)


def print_tables_4_and_5(runs, results_directory):
    def get_default_tracks(run):
        if results_directory is None:
            return tubelet.track(run.video_path, min_score=0.01)
        return tubelet.load(results_directory / f"{run.name}.csv")

    methods = {  # the boxes, the method that the gain is measured from, and the paper's mAP
        "Still image": (lambda run: run.detections, None, 45.3),
        "Baseline": (lambda run: run.baseline, "Still image", PAPER_BASELINE),
        "R(20, 0.1)": (ClipRun.pool_perturbations, "Baseline", 40.6),
        "O(0.5)": (ClipRun.pool_detections, "Baseline", 44.5),
        "R + O": (lambda run: TubeletSeries.concatenate(run.variants), "Baseline", 45.1),
        "Shared TCN": (lambda run: rescore_variants(run, {}, load_shared_tcn()), "R + O", None),
        "Fine-tuned TCN": (cross_validate_tcns(runs).get, "R + O", 47.5),
    }
    scores = {name: MethodScores(runs, get_boxes) for name, (get_boxes, *_) in methods.items()}
    for name, get_boxes, reference in (
        ("DETR alone", lambda run: run.detr_detections, "Shared TCN"),
        ("Default `track`", get_default_tracks, "DETR alone"),
    ):
        methods[name] = get_boxes, reference, None
        scores[name] = MethodScores(runs, get_boxes, nms_iou=1)
    frame_count = sum(len(run.frames) for run in runs)
    table = MarkdownTable("Table 4", "mAP", "Gain", "Over", "Paper's mAP", "Boxes per frame")
    for name, (_, reference, paper_map) in methods.items():
        gain = reference and scores[name].format_gain(scores[reference])
        box_rate = float(scores[name].box_count / frame_count)
        table.print_row(name, scores[name].mean_ap, gain, reference, paper_map, box_rate)
    for title, attribute in ("Table 4, AP", "ap"), ("Table 5, CorLoc", "corloc"):
        table = MarkdownTable(title, *scores["Baseline"].ap, "Mean")
        for name, method_scores in scores.items():
            values = list(getattr(method_scores, attribute).values())
            table.print_row(name, *values, float(np.mean(values)))


def open_runs(directories, interval, cache_directory, detections_directory):
    sequences = {}
    for directory in map(Path.absolute, directories):
        vid_directory = directory / "Annotations" / "VID" / "val"
        sequences |= find_sequences(vid_directory if vid_directory.is_dir() else directory)
    cache_directory.mkdir(exist_ok=True)
    return [
        ClipRun(name, path, interval, cache_directory, detections_directory)
        for name, path in sequences.items()
    ]


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="score every n-th frame")
    parser.add_argument(
        "--cache", type=Path, help="keeps each step's results; empty it after changing a step"
    )
    parser.add_argument(
        "--detections", type=Path, help="has CLIP.csv of DETR's raw boxes (default: run DETR)"
    )
    parser.add_argument(
        "--results", type=Path, help="has CLIP.csv of `track --min-score 0.01` (default: run that)"
    )


def run(args):
    with create_temporary_directory() as temporary_directory:
        runs = open_runs(
            args.directories, args.every, args.cache or temporary_directory, args.detections
        )
        print_recall(runs)
        print_table_1(runs)
        print_table_2(runs)
        print_tables_4_and_5(runs, args.results)
