"""`tubelet.evaluate`: scores results against ground truth."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tubelet.config.format_registry import EVALUATION_RULES, is_dataset_directory
from tubelet.core.errors import TubeletError, build_unknown_name_error
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output
from tubelet.core.tables import Table
from tubelet.evaluation.report import (
    EvaluationReport,
    EvaluationSequence,
    GroundTruthSource,
    ResultSource,
    score_mask_sequences,
    score_multi_object_sequences,
    score_single_object_sequences,
)
from tubelet.formats import GroundTruthSequence
from tubelet.formats.ground_truth import find_result_file, find_sequences, select_evaluation_rules

if TYPE_CHECKING:
    from tubelet.video.reader import VideoInput


@guard_files
def evaluate(
    truth: GroundTruthSource | Mapping[str, GroundTruthSource],
    results: ResultSource | Mapping[str, ResultSource],
    *,
    rules: str | None = None,
    format: str | None = None,
    truth_format: str | None = None,
    plot: PathLike | None = None,
    video: VideoInput | None = None,
) -> EvaluationReport:
    """Scores one result, or a directory or mapping of them named after the truth's sequences.

    Args:
        truth: A labels file, a clip directory, a directory of either, a table, or a mapping.
        results: A tracks file or table, or a directory or mapping with one for each sequence.
        rules: The evaluation protocol, if not the one that goes with the truth's layout.
        format: The results' format, if not that of their suffix.
        truth_format: The same for the ground truth.
        plot: Where to save OTB's precision and success plots.
        video: The video of a single sequence, for formats that lack the frame size or numbers.

    Returns:
        Scores in percent: in total, for each sequence, and for each class.

    Raises:
        TubeletError: An input is missing or malformed, or has nothing to score.
    """
    if rules is not None and rules not in EVALUATION_RULES:
        raise build_unknown_name_error("rules", rules, EVALUATION_RULES)
    labels: Mapping[str, GroundTruthSource]
    if isinstance(truth, Mapping):
        labels = truth
    else:
        labels = (
            {"truth": truth}
            if isinstance(truth, Table | GroundTruthSequence)
            else find_sequences(Path(truth))
        )
    if rules is None:
        rules = _select_common_rules(labels, truth_format)
    if plot is not None:
        if rules != "otb":
            raise TubeletError(f"{plot}: the plots are of single objects: give --rules otb")
        check_output(plot)
    sources = _find_result_sources(labels, results, format)
    _check_format_applies("truth_format", truth_format, labels.values())
    _check_format_applies("format", format, sources.values())
    if video is not None and len(labels) > 1:
        raise TubeletError(f"--video is for one sequence, but the truth has {len(labels)}")
    sequences = (
        EvaluationSequence.read(name, labels[name], sources[name], truth_format, format, video)
        for name in labels
    )
    if rules == "otb":
        return score_single_object_sequences(sequences, plot)
    if rules == "davis":
        return score_mask_sequences(sequences)
    return score_multi_object_sequences(sequences, rules)


def _check_format_applies(
    option: str, format: str | None, inputs: Iterable[GroundTruthSource]
) -> None:
    if format is not None and all(isinstance(item, Table | GroundTruthSequence) for item in inputs):
        raise TubeletError(f"{option}={format!r} has no effect on a table that is already loaded")


def _select_common_rules(labels: Mapping[str, GroundTruthSource], format: str | None) -> str:
    rule_names = {
        "clips"
        if isinstance(source, Table | GroundTruthSequence)
        else select_evaluation_rules(Path(source), format)
        for source in labels.values()
    }
    if len(rule_names) != 1:
        raise TubeletError(
            f"the truth mixes layouts ({', '.join(sorted(rule_names))}): give --rules"
        )
    return rule_names.pop()


def _find_result_sources(
    labels: Mapping[str, GroundTruthSource],
    results: ResultSource | Mapping[str, ResultSource],
    format: str | None,
) -> Mapping[str, ResultSource]:
    if isinstance(results, Mapping):
        if missing := labels.keys() - results.keys():
            raise TubeletError(f"no result for {min(missing)}")
        return results
    if not isinstance(results, Table):
        path = Path(results)
        if not path.exists():
            raise TubeletError(f"{path}: No such file or directory")
        is_single_result = is_dataset_directory(path)
        if path.is_dir() and not is_single_result:
            return {name: find_result_file(path, name, format) for name in labels}
    if len(labels) > 1:
        raise TubeletError(f"{results}: one result for {len(labels)} sequences: give a directory")
    return dict.fromkeys(labels, results)
