"""The speed of `track` beside YOLO26n, and its start-up, scaling and memory.

Ours is the whole process; a baseline's start-up is left out. A ratio is our frame rate over the
baseline's, so higher is better. HOTA is from the timed run, on clips that have labels.

  clips     each clip beside YOLO26n, with the geometric mean and the worst ratio of each directory
  batch     all clips in one process beside YOLO26n
  redact    `redact` beside `track` on each clip
  static    static 1080p with one transient object, beside decoding alone
  startup   the time for one frame, and for --help
  cores     the frame rate on --cores beside that on 2
  memory    the time and peak memory of 1080p video, at a tenth of --seconds and at --seconds
  variants  other lengths and resolutions, and an empty scene, beside YOLO26n

The last five rows make their input from the first clip.
"""

import os
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import av

from benchmarks.peers import add_yolo_arguments, measure_yolo
from benchmarks.support import videos
from benchmarks.support.datasets import Clip, find_clips, format_label, score_clips
from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    describe_machine,
    measure_call,
    run_process,
)
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.tracking import run_track
from tubelet import TubeletError
from tubelet.config.tracking import DEFAULT_PRESET, PRESETS

BASELINE_CORE_COUNT = 2
STARTUP_REPEAT_COUNT = 3


class SpeedBenchmark:
    def __init__(self, args, directory):
        self._args, self._directory = args, directory
        self._sets = {path: find_clips(path, require_labels=False) for path in args.paths}
        self._clips = [clip for clips in self._sets.values() for clip in clips]
        self._model_options = "--device", args.device, *(["--model", args.model] * bool(args.model))
        self._get_peer_seconds = cache(self._measure_peer_seconds)

    def warm_up(self):
        """The first run on a machine downloads and compiles the detector."""
        self._track(self._clips[:1], "--end", "1f")

    def print_clips(self):
        for path, clips in self._sets.items():
            self._print_peer_comparison(format_label(path), {clip.name: [clip] for clip in clips})

    def print_batch(self):
        label = " and ".join(map(format_label, self._sets))
        self._print_peer_comparison("One batch", {label: self._clips})

    def print_variants(self):
        variants = videos.make_variants(self._clips[0], self._directory)
        self._print_peer_comparison("Variant", {clip.name: [clip] for clip in variants})

    def print_redact(self):
        table, ratios = MarkdownTable("Clip", "`track`, fps", "`redact`, fps", "Ratio"), []
        for clip in self._clips:
            command = *TUBELET, "redact", clip.video, "-o", self._directory / "redacted.mp4"
            measurements = self._track([clip]), run_process(*command, *self._model_options)
            rates = [clip.info.frame_count / self._get_seconds(run) for run in measurements]
            ratios.append(rates[1] / rates[0])
            table.print_row(clip.name, *rates, format_ratio(ratios[-1]))
        for label, summarize in ("Geometric mean", geometric_mean), ("Worst", min):
            table.print_row(label, None, None, format_ratio(summarize(ratios)))

    def print_static(self):
        clip = videos.make_static_clip(self._clips[0], self._args.static_seconds, self._directory)
        decoding_seconds = self._get_seconds(measure_call(decode_video, clip.video))
        frame_count = clip.info.frame_count
        table = MarkdownTable(clip.name, "fps", "Decoding alone, fps", "Ratio")
        for preset in self._args.presets:
            seconds = self._get_seconds(self._track([clip], "--preset", preset))
            rates = frame_count / seconds, frame_count / decoding_seconds
            table.print_row(f"`{preset}`", *rates, format_ratio(decoding_seconds / seconds))

    def print_startup(self):
        table = MarkdownTable("Start-up", f"Seconds, best of {STARTUP_REPEAT_COUNT}")
        for label, measure in {
            "`track`, one frame": lambda: self._track(self._clips[:1], "--end", "1f"),
            "`--help`": lambda: run_process(*TUBELET, "--help"),
        }.items():
            seconds = min(self._get_seconds(measure()) for _ in range(STARTUP_REPEAT_COUNT))
            table.print_row(label, f"{seconds:.2f}")

    def print_cores(self):
        """Always in wall-clock time."""
        clip, cores = self._clips[0], sorted(os.sched_getaffinity(0))
        counts = list(dict.fromkeys([BASELINE_CORE_COUNT, *(self._args.cores or [len(cores)])]))
        if not 1 <= min(counts) <= max(counts) <= len(cores):
            raise TubeletError(f"cannot run on {counts} cores: this process has {len(cores)}")
        table, baseline = MarkdownTable("Cores", "fps", "Ratio", "Identical tracks"), None
        for count in counts:
            measurement = self._track([clip], cores=cores[:count])
            baseline = baseline or measurement
            table.print_row(
                count,
                clip.info.frame_count / measurement.seconds,
                format_ratio(baseline.seconds / measurement.seconds),
                "yes" if compare_tracks(*baseline.result, *measurement.result) else "no",
            )

    def print_memory(self):
        source = self._clips[0].video
        if self._clips[0].info.height != 1080:
            source = videos.transcode(source, self._directory / "1080p.mp4", "-vf", "scale=-2:1080")
        table = MarkdownTable("Seconds of 1080p", "Seconds taken", "fps", "Peak MB")
        for length in self._args.seconds / 10, self._args.seconds:
            clip = Clip("long", videos.loop_video(source, self._directory / "long.mp4", length))
            measurement = self._track([clip])
            seconds, megabytes = self._get_seconds(measurement), round(measurement.peak_megabytes)
            table.print_row(f"{length:g}", seconds, clip.info.frame_count / seconds, megabytes)

    def _print_peer_comparison(self, title, jobs):
        """One process for each preset and job; `jobs` maps a row's label to its clips."""
        presets = self._args.presets
        columns = [f"`{name}`{unit}" for name in presets for unit in (", fps", ", ratio", ", HOTA")]
        speedup_columns = [f"`{name}` / `{presets[0]}`" for name in presets[1:]]
        table = MarkdownTable(title, "Seconds", "YOLO26n, fps", *columns, *speedup_columns)

        def print_row(label, duration, peer_rate, rates, ratios, hota):
            texts = list(map(format_ratio, ratios))
            cells = [cell for cells in zip(rates, texts, hota, strict=False) for cell in cells]
            table.print_row(label, duration, peer_rate, *cells, *texts[len(presets) :])

        results, summary_ratios, empty = {name: [] for name in presets}, [], [None] * len(presets)
        for label, clips in jobs.items():
            frame_count = sum(clip.info.frame_count for clip in clips)
            duration = sum(clip.info.frame_count / clip.info.fps for clip in clips)
            peer_rate, rates, hota = frame_count / sum(map(self._get_peer_seconds, clips)), [], []
            for name in presets:
                measurement = self._track(clips, "--preset", name)
                results[name] += measurement.result
                rates.append(frame_count / self._get_seconds(measurement))
                hota.append(score_clips(clips, measurement.result).get("HOTA"))
            ratios = [rate / peer_rate for rate in rates] + [rate / rates[0] for rate in rates[1:]]
            print_row(label, duration, peer_rate, rates, ratios, hota)
            if round(duration, 3) >= self._args.min_seconds:
                summary_ratios.append(ratios)
        if len(jobs) > 1:
            all_clips = [clip for clips in jobs.values() for clip in clips]
            hota = [score_clips(all_clips, results[name]).get("HOTA") for name in presets]
            if any(value is not None for value in hota):
                print_row("All clips", None, None, empty, [None] * len(ratios), hota)
            suffix = f", from {self._args.min_seconds:g} s" * (len(summary_ratios) < len(jobs))
            for label, summarize in ("Geometric mean", geometric_mean), ("Worst", min):
                if ratios := [summarize(column) for column in zip(*summary_ratios, strict=True)]:
                    print_row(label + suffix, None, None, empty, ratios, empty)

    def _track(self, clips, *options, cores=None):
        paths = [clip.video for clip in clips]
        return run_track(paths, *self._model_options, *options, cores=cores)

    def _measure_peer_seconds(self, clip):
        """For the whole clip, extrapolated from its first --peer-frames frames."""
        measurement = measure_yolo(self._args, clip, self._args.peer_runtime, self._args.device)
        return self._get_seconds(measurement) * clip.info.frame_count / measurement.result

    def _get_seconds(self, measurement):
        return measurement.cpu_seconds if self._args.cpu_time else measurement.seconds


ROW_NAMES = "clips", "batch", "redact", "static", "startup", "cores", "memory", "variants"


def format_ratio(ratio):
    return None if ratio is None else f"{ratio:.2f}"


def decode_video(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def compare_tracks(first, second):
    return all(
        values.tobytes() == second.columns[name].tobytes() for name, values in first.columns.items()
    )


def add_arguments(parser):
    parser.add_argument(
        "paths", nargs="+", type=Path, help="videos, clips, or directories of either"
    )
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=ROW_NAMES,
        default=ROW_NAMES[:-1],
        help="default: all but variants",
    )
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=[DEFAULT_PRESET, "fast"])
    parser.add_argument("--model", help="as for `tubelet track`")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    add_yolo_arguments(parser)
    parser.add_argument(
        "--peer-runtime",
        choices=("openvino", "ultralytics"),
        default="openvino",
        help="`ultralytics` is PyTorch with ByteTrack, and runs on --device (default: %(default)s)",
    )
    parser.add_argument(
        "--min-seconds",
        type=float,
        default=0,
        help="leave shorter clips out of the geometric mean and the worst ratio",
    )
    parser.add_argument("--cores", nargs="+", type=int, help="core counts (default: all cores)")
    parser.add_argument(
        "--seconds", type=float, default=600, help="the long video's length (default: %(default)s)"
    )
    parser.add_argument(
        "--static-seconds",
        type=float,
        default=120,
        help="the static video's length (default: %(default)s)",
    )
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="measure CPU time, not wall-clock time: for a busy machine, under `taskset -c 0`",
    )


def run(args):
    if args.device == "cuda" and args.peer_runtime == "openvino":
        raise TubeletError("--device cuda needs --peer-runtime ultralytics")
    print(f"{describe_machine()}; {'CPU' if args.cpu_time else 'wall-clock'} time")
    with create_temporary_directory() as directory:
        benchmark = SpeedBenchmark(args, directory)
        benchmark.warm_up()
        for name in args.rows:
            getattr(benchmark, f"print_{name}")()
