"""Finds the sequences in a directory of ground truth, and each one's result file."""

from pathlib import Path

from tubelet.config.format_registry import (
    FORMAT_SUFFIXES,
    detect_input_format,
    is_dataset_directory,
)
from tubelet.core.errors import TubeletError
from tubelet.core.progress import logger
from tubelet.formats.io import find_ground_truth_file

LABEL_FILES = ("gt.txt", "gt/gt.txt")


def find_sequences(path: Path) -> dict[str, Path]:
    """Each sequence's name and labels. Target k of several in one video is named `video.k`."""
    if not path.exists():
        raise TubeletError(f"{path}: No such file or directory")
    if path.is_file():
        return {_get_sequence_name(path): path}
    if sequences := _list_sequence_targets(path):
        return sequences
    children = sorted(path.iterdir())
    sequences = {
        name: file for child in children for name, file in _list_sequence_targets(child).items()
    }
    if not sequences:
        files = [child for child in children if child.suffix.lower() in FORMAT_SUFFIXES]
        sequences = {file.stem: file for file in files}
        if len(sequences) < len(files):
            raise TubeletError(f"{path}: two label files differ only in their suffix")
    if not sequences:
        raise TubeletError(f"{path}: no ground truth in this directory or its subdirectories")
    return sequences


def _list_sequence_targets(directory: Path) -> dict[str, Path]:
    if not directory.is_dir():
        return {}
    if any((directory / name).is_file() for name in LABEL_FILES) or is_dataset_directory(directory):
        return {directory.resolve().name: directory}
    targets = sorted(directory.glob("groundtruth*.txt"))
    return {_get_sequence_name(file): file for file in targets if file.stat().st_size}


def _get_sequence_name(file: Path) -> str:
    directory = file.absolute().parent
    if file.name == "gt.txt":
        return directory.parent.name if directory.name == "gt" else directory.name
    if file.name.startswith("groundtruth"):
        return directory.name + "".join(file.suffixes[:-1])
    return file.stem


def select_evaluation_rules(path: Path, format: str | None) -> str:
    """The rules for a sequence's layout. Benchmarks with one layout differ by directory name."""
    file = find_ground_truth_file(path)
    format = detect_input_format(file, format)
    if format in ("otb", "vid", "kitti", "davis"):
        return format
    if file.name != "gt.txt" or file.with_name("labels.txt").exists():
        return "clips"
    names = [directory.name.lower() for directory in file.resolve().parents[:3]]
    if any(name.startswith("mot20") for name in names):
        return "mot20"
    # MOT15 has sequences named KITTI-13 and KITTI-17, so only the benchmark's directory counts.
    return "kitti" if names[-1].startswith("kitti") else "mot"


def find_result_file(results: Path, name: str, format: str | None) -> Path:
    """The result for the sequence `name` in the directory `results`, preferring `format`."""
    candidates = [results / (name + suffix) for suffix in FORMAT_SUFFIXES] + [results / name]
    existing = [path for path in candidates if path.exists()]
    if format:
        existing = [
            path for path in existing if FORMAT_SUFFIXES.get(path.suffix) == format
        ] or existing
    if not existing:
        raise TubeletError(f"{results}: no result for {name}: expected {name}.csv or {name}.txt")
    if len(existing) > 1 and existing[1].is_file():
        logger.warning(f"{results}: several results for {name}; scoring {existing[0].name}")
    return existing[0]
