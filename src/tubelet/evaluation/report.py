"""Per-sequence, per-class and pooled scores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tubelet.config.format_registry import is_davis_directory
from tubelet.core.boxes import Array, compute_box_area
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.progress import logger
from tubelet.core.tables import NO_ID, Table, Tubelets, convert_to_tubelets
from tubelet.evaluation.benchmark_rules import ClassEvaluationInput, apply_rules
from tubelet.evaluation.mask_scores import has_mask_tracks, score_mask_tracks
from tubelet.formats import GroundTruthSequence, check_stated_frame_size, load, load_ground_truth
from tubelet.formats.arguments import is_path
from tubelet.formats.common import find_duplicate_row
from tubelet.metrics import detection, single_object, tracking
from tubelet.metrics.matching import list_frames

if TYPE_CHECKING:
    from tubelet.video.reader import Video, VideoInput

MASK_DIRECTORY = "masks"  # in a clip directory

type MetricScores = dict[str, float]
type ResultSource = PathLike | Table
type GroundTruthSource = ResultSource | GroundTruthSequence


@dataclass(frozen=True)
class EvaluationReport:
    """Scores in percent: over everything, for each sequence, and for each class."""

    rules: str
    total: MetricScores
    sequences: dict[str, MetricScores]
    classes: dict[str, MetricScores] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationSequence:
    name: str
    clip: GroundTruthSequence
    predictions: Tubelets
    truth_name: str  # for messages
    result_name: str
    mask_truth: GroundTruthSequence | None  # the ground truth, if it and the result have masks

    @classmethod
    def read(
        cls,
        name: str,
        truth: GroundTruthSource,
        result: ResultSource,
        truth_format: str | None,
        format: str | None,
        video_input: VideoInput | None,
    ) -> EvaluationSequence:
        truth_name, result_name = f"the truth of {name}", f"the result of {name}"
        video = None if video_input is None else _open_video(video_input)
        info = video.info if video else None
        mask_directory = Path(truth, MASK_DIRECTORY) if is_path(truth) else None
        if isinstance(truth, Table):
            truth = GroundTruthSequence(_replace_nonfinite(truth), Tubelets.empty(), None)
        elif not isinstance(truth, GroundTruthSequence):
            truth_name = str(truth)
            truth = load_ground_truth(
                truth, truth_format, video=info, tidy=False, fill_metadata=False
            )
        if not isinstance(result, Table):
            result_name = str(result)
            result = load(result, format, video=info, tidy=False, fill_metadata=False)
        tables = [truth.tracks[np.isfinite(truth.tracks.box).all(axis=1)]]
        tables += [_replace_nonfinite(truth.ignored), _replace_nonfinite(result)]
        if video:
            from tubelet.formats.video_match import match_tracks_to_video

            match_tracks_to_video(tables[0], video, name=truth_name, decode="on_mismatch")
            match_tracks_to_video(tables[2], video, name=result_name, decode="on_mismatch")
        check_stated_frame_size(result, replace(truth.tracks.video, path=truth_name), result_name)
        length = truth.tracks.video.frame_count
        if truth.annotated_frames is not None:
            tables = [table[np.isin(table.frame, truth.annotated_frames)] for table in tables]
        elif length and len(result) and result.frame.max() >= length:
            raise TubeletError(
                f"{result_name}: has frame {result.frame.max()} (counting from 0), "
                f"but {name} has only {length} frames"
            )
        tracks, ignored, predictions = tables
        clip = GroundTruthSequence(tracks, ignored, None, truth.annotated_frames)
        mask_truth = None
        if has_mask_tracks(predictions):
            if has_mask_tracks(tracks):
                mask_truth = clip
            elif mask_directory and is_davis_directory(mask_directory):
                mask_truth = load_ground_truth(mask_directory, video=info)
                check_stated_frame_size(
                    result, replace(mask_truth.tracks.video, path=str(mask_directory)), result_name
                )
        return cls(name, clip, predictions, truth_name, result_name, mask_truth)


def _open_video(video: VideoInput) -> Video:
    from tubelet.video.reader import Video

    return Video(video)


def _replace_nonfinite(table: Table) -> Tubelets:
    """A non-finite box becomes a false positive, and a NaN score the lowest score."""
    finite = np.isfinite(table.box).all(axis=1, keepdims=True)
    scores = np.where(np.isnan(table.score), -np.inf, table.score)
    return convert_to_tubelets(table).replace(box=np.where(finite, table.box, -1e6), score=scores)


def score_single_object_sequences(
    sequences: Iterable[EvaluationSequence], plot: PathLike | None
) -> EvaluationReport:
    targets = {}
    for sequence in sequences:
        truth = sequence.clip.tracks[compute_box_area(sequence.clip.tracks.box) > 0]
        if not len(truth):
            raise TubeletError(f"{sequence.truth_name}: has no box to score against")
        for table, name in (
            (truth, sequence.truth_name),
            (sequence.predictions, sequence.result_name),
        ):
            if len(np.unique(table.frame)) < len(table):
                raise TubeletError(f"{name}: OTB's rules need one object, but a frame has several")
        targets[sequence.name] = single_object.compute_curves(truth, sequence.predictions)
    mean = single_object.average_curves(list(targets.values()))
    if plot is not None:
        from tubelet.visualization.plots.otb import save_otb_plots

        save_otb_plots(mean, targets, plot)
    sequence_scores = {
        name: _convert_to_percent(curves.compute_scores()) for name, curves in targets.items()
    }
    return EvaluationReport("otb", _convert_to_percent(mean.compute_scores()), sequence_scores)


@dataclass(frozen=True)
class _ClassCounts:
    """The sufficient statistics of one class of one sequence."""

    sequence: str
    label: str
    scores: Array
    is_true_positive: Array
    ground_truth_count: int
    frame_count: int
    localized_count: int
    counts: tracking.TrackingCounts | None  # none without ids


def score_multi_object_sequences(
    sequences: Iterable[EvaluationSequence], rules: str
) -> EvaluationReport:
    """Box scores under `rules`, and J and F if every sequence has masks on both sides."""
    class_counts: list[_ClassCounts] = []
    track_scores: dict[str, Array] = {}
    has_masks = True
    for sequence in sequences:
        class_counts += _count_sequence(sequence, rules)
        has_masks &= sequence.mask_truth is not None
        if has_masks:
            track_scores[sequence.name] = _score_masks(sequence)
    if not any(entry.ground_truth_count for entry in class_counts):
        raise TubeletError("the truth has no box to score against")
    report = EvaluationReport(
        rules,
        _pool_scores(class_counts),
        {
            name: _pool_scores(group)
            for name, group in _group_counts(class_counts, "sequence").items()
        },
        {
            name: _pool_scores(group)
            for name, group in sorted(_group_counts(class_counts, "label").items())
        },
    )
    if has_masks and any(map(len, track_scores.values())):
        mask_report = _pool_mask_scores(track_scores)
        report.total.update(mask_report.total)
        for name, scores in report.sequences.items():
            scores.update(mask_report.sequences.get(name, {}))
    return report


def score_mask_sequences(sequences: Iterable[EvaluationSequence]) -> EvaluationReport:
    """J and F alone, as in DAVIS. Raises `TubeletError` if either side has no masks."""
    track_scores = {sequence.name: _score_masks(sequence) for sequence in sequences}
    if not any(map(len, track_scores.values())):
        raise TubeletError("the truth has no mask to score against")
    return _pool_mask_scores(track_scores)


def _score_masks(sequence: EvaluationSequence) -> Array:
    ground_truth = sequence.mask_truth or sequence.clip
    return score_mask_tracks(
        ground_truth, sequence.predictions, sequence.truth_name, sequence.result_name
    )


def _pool_mask_scores(track_scores: dict[str, Array]) -> EvaluationReport:
    """Every ground-truth track weighs the same."""

    def average_scores(scores: Array) -> MetricScores:
        j, f = scores.mean(axis=0).tolist()
        return _convert_to_percent({"J": j, "F": f, "J&F": (j + f) / 2})

    sequences = {
        name: average_scores(scores) for name, scores in track_scores.items() if len(scores)
    }
    return EvaluationReport("davis", average_scores(np.vstack([*track_scores.values()])), sequences)


def _count_sequence(sequence: EvaluationSequence, rules: str) -> Iterator[_ClassCounts]:
    tracks = sequence.clip.tracks
    has_ids = not any(
        len(table) and (table.id == NO_ID).all() for table in (tracks, sequence.predictions)
    )
    parts = list(apply_rules(rules, tracks, sequence.clip.ignored, sequence.predictions))
    if (
        len(sequence.predictions)
        and len(tracks)
        and not any(len(part.predictions) for part in parts)
    ):
        names = ", ".join(part.label for part in parts)
        logger.warning(
            f"{sequence.result_name}: no box is scored; the truth's classes are: {names}"
        )
    for part in parts:
        if has_ids:
            _check_ids(part.ground_truth, sequence.truth_name)
            _check_ids(part.predictions, sequence.result_name)
        yield _ClassCounts(
            sequence.name,
            part.label,
            part.predictions.score,
            _mark_true_positives(part, rules),
            len(part.ground_truth),
            len(list_frames(part.ground_truth)),
            detection.count_localized_frames(part.predictions, part.pairs),
            tracking.compute_tracking_counts(part.ground_truth, part.predictions, part.pairs)
            if has_ids
            else None,
        )


def _mark_true_positives(part: ClassEvaluationInput, rules: str) -> Array:
    thresholds = (
        detection.compute_vid_thresholds(part.ground_truth.box)[part.pairs.ground_truth_rows]
        if rules == "vid"
        else 0.5
    )
    return detection.mark_true_positives(
        part.predictions.score, part.pairs[part.pairs.iou >= thresholds]
    )


def _check_ids(table: Tubelets, name: str) -> None:
    if (row := find_duplicate_row(table)) is not None:
        raise TubeletError(
            f"{name}: id {table.id[row]} is twice on frame {table.frame[row]} (counting from 0)"
        )


def _group_counts(class_counts: list[_ClassCounts], key: str) -> dict[str, list[_ClassCounts]]:
    """Groups by the attribute `key`, omitting groups without ground truth."""
    groups = defaultdict(list)
    for entry in class_counts:
        groups[getattr(entry, key)].append(entry)
    return {
        name: group
        for name, group in groups.items()
        if any(entry.ground_truth_count for entry in group)
    }


def _pool_scores(class_counts: list[_ClassCounts]) -> MetricScores:
    precisions, corloc_scores = [], []
    for group in _group_counts(class_counts, "label").values():
        scores, is_true_positive = (
            np.concat([entry.scores for entry in group]),
            np.concat([entry.is_true_positive for entry in group]),
        )
        precisions.append(
            detection.compute_average_precision(
                scores, is_true_positive, sum(entry.ground_truth_count for entry in group)
            )
        )
        corloc_scores.append(
            sum(entry.localized_count for entry in group)
            / sum(entry.frame_count for entry in group)
        )
    counts = [entry.counts for entry in class_counts if entry.counts]
    identity = (
        sum(counts, tracking.TrackingCounts()).compute_scores()
        if len(counts) == len(class_counts)
        else {}
    )
    return _convert_to_percent(
        {"mAP": float(np.mean(precisions)), "CorLoc": float(np.mean(corloc_scores))} | identity
    )


def _convert_to_percent(scores: MetricScores) -> MetricScores:
    return {name: 100 * value for name, value in scores.items()}
