"""Finds the clips and sequences in a directory of data, and scores results on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import tubelet
from tubelet.formats import load_ground_truth
from tubelet.formats.ground_truth import select_evaluation_rules
from tubelet.video.reader import Video

CLIPS_HELP = "a directory of clips, or one clip; a clip is a directory with video.mp4 and gt.txt"
SEQUENCES_HELP = "a directory of MOTChallenge sequences: det/det.txt, gt/gt.txt and seqinfo.ini"
RESULTS_HELP = "a directory with CLIP.csv for each clip (default: track each clip first)"
VIDEO_SUFFIXES = ".mp4", ".mov", ".mkv", ".avi", ".webm"


@dataclass(frozen=True)
class Clip:
    name: str
    video: Path
    is_labeled: bool = False

    @cached_property
    def ground_truth(self):
        return load_ground_truth(self.video.parent)

    @cached_property
    def info(self):
        """The video's size, frame rate and exact frame count."""
        video = Video(self.video)
        return replace(video.info, frame_count=len(video.read_times()))

    def load_tracks(self, results_directory):
        """The stored result, or with no `results_directory` that of `track` with its defaults."""
        if results_directory is None:
            return tubelet.track(self.video)
        return tubelet.load(results_directory / f"{self.name}.csv")


def find_clips(path, require_labels=True):
    """The clips at or directly under `path`. Without `require_labels`, any video file is one."""
    clips = []
    for entry in sorted(path.iterdir()) if path.is_dir() and not _is_clip(path) else [path]:
        if _is_clip(entry):
            name, is_labeled = entry.resolve().name, (entry / "gt.txt").is_file()
            clips.append(Clip(name, entry / "video.mp4", is_labeled))
        elif entry.is_file() and entry.suffix.lower() in VIDEO_SUFFIXES:
            clips.append(Clip(entry.stem, entry))
    if clips := [clip for clip in clips if clip.is_labeled or not require_labels]:
        return clips
    expected = "directory with video.mp4 and gt.txt" if require_labels else "video file"
    raise tubelet.TubeletError(f"{path}: found no {expected}")


def _is_clip(path):
    return (path / "video.mp4").is_file()


def score_clips(clips, results):
    """Pooled scores of `results`, one table or file for each clip, over the labelled clips."""
    pairs = [pair for pair in zip(clips, results, strict=True) if pair[0].is_labeled]
    if not pairs:
        return {}
    ground_truth = {str(clip.video): clip.ground_truth for clip, _ in pairs}
    return tubelet.evaluate(ground_truth, {str(clip.video): result for clip, result in pairs}).total


class SequenceSet:
    """A directory of MOTChallenge sequences with public detections."""

    def __init__(self, directory):
        self.directory, self.label = directory, format_label(directory)
        self.paths = sorted(path.parent for path in directory.glob("*/seqinfo.ini"))
        if not self.paths:
            raise tubelet.TubeletError(f"{directory}: no subdirectory has a seqinfo.ini")
        self.detection_files = [path / "det" / "det.txt" for path in self.paths]

    @cached_property
    def ground_truth(self):
        return {path.name: load_ground_truth(path, tidy=False) for path in self.paths}

    def compute_hota(self, results):
        """`results` has one table for each sequence, in the order of `paths`."""
        results = dict(zip(self.ground_truth, results, strict=True))
        rules = select_evaluation_rules(self.paths[0], None)
        return tubelet.evaluate(self.ground_truth, results, rules=rules).total["HOTA"]


def format_label(directory):
    """The name by which tables refer to a set."""
    return f"`{directory.resolve().name}`"
