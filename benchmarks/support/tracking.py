"""Runs `tubelet track` as a whole process, and scores it."""

import shutil
from dataclasses import replace

import tubelet
from benchmarks.support.datasets import format_label, score_clips
from benchmarks.support.measurement import TUBELET, create_temporary_directory, run_process
from benchmarks.support.tables import Score
from tubelet.config.tracking import PRESETS
from tubelet.core.track_ops import select_tracks

MIN_SCORE_FOR_MAP = 0.01


def run_track(videos, *options, cores=None):
    """Measures one `track` process on `videos`. The result is a list of each video's tracks."""
    with create_temporary_directory() as directory:
        # A copy has no checkpoint from an earlier run, and its name is unique in a batch.
        copies = [
            shutil.copy(video, directory / f"{index}{video.suffix}")
            for index, video in enumerate(videos)
        ]
        (results := directory / "results").mkdir()
        paths = [results / f"{index}.csv" for index in range(len(videos))]
        output = results if len(videos) > 1 else paths[0]
        measurement = run_process(*TUBELET, "track", *copies, "-o", output, *options, cores=cores)
        return replace(measurement, result=[tubelet.load(path) for path in paths])


def list_score_columns(directories):
    return [f"{format_label(path)} {metric}" for path in directories for metric in ("HOTA", "mAP")]


def compute_score_cells(clip_sets, tracks_by_clip, preset):
    """For each set, HOTA at the preset's `min_score` and mAP at `MIN_SCORE_FOR_MAP`."""
    for clips in clip_sets:
        for metric, min_score in ("HOTA", PRESETS[preset].min_score), ("mAP", MIN_SCORE_FOR_MAP):
            results = [select_tracks(tracks_by_clip[clip], min_score) for clip in clips]
            yield Score(score_clips(clips, results)[metric])
