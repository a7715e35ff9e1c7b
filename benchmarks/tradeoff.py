"""Plots HOTA on labelled clips of people against the frame rate on one of them, with the peers."""

from pathlib import Path

from matplotlib.figure import Figure

import tubelet
from benchmarks.peers import add_yolo_arguments, measure_yolo, run_bytetrack
from benchmarks.support.datasets import CLIPS_HELP, find_clips, score_clips
from benchmarks.support.measurement import (
    create_temporary_directory,
    describe_machine,
    measure_call,
)
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.tracking import run_track
from tubelet.detection.detr import DetrDetector
from tubelet.detection.runner import DetectorRunner
from tubelet.video.reader import Video

BYTETRACK_MIN_SCORES = {"untuned": 0.5, "tuned": 0.98}
DETECTOR_RESOLUTION, DETECTOR_FRAME_COUNT = 800, 20
YOLO_LABELS = {"ultralytics": "Ultralytics YOLO26n", "openvino": "YOLO26n in OpenVINO"}
TUBELET_COLOR, PEER_COLOR = "#0b6bcb", "#777777"


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)
    parser.add_argument("detections", type=Path, help="CLIP.csv for each clip: DETR on every frame")
    parser.add_argument("plot", type=Path, help="the image to write")
    parser.add_argument("--timed-clip", metavar="NAME", help="default: the last clip")
    add_yolo_arguments(parser, required=True)


def measure_presets(clips, timed_clip):
    for preset in "fast", "balanced", "accurate":
        runs = {clip: run_track([clip.video], "--preset", preset) for clip in clips}
        hota = score_clips(clips, [run.result[0] for run in runs.values()])["HOTA"]
        yield preset, timed_clip.info.frame_count / runs[timed_clip].seconds, hota


def measure_detector_rate(clip):
    """Frames per second of the default detector on every frame, without start-up."""
    video = Video(clip.video)
    runner = DetectorRunner(DetrDetector(), video.pixel_aspect)
    runner.detect_frames(video.iterate_frames(0, 1), DETECTOR_RESOLUTION)
    count = min(DETECTOR_FRAME_COUNT, clip.info.frame_count)
    frames = video.iterate_frames(0, count)
    return count / measure_call(runner.detect_frames, frames, DETECTOR_RESOLUTION).seconds


def measure_bytetrack(args, clips, timed_clip):
    """ByteTrack needs the detector on every frame, so it runs at the detector's rate."""
    rate = measure_detector_rate(timed_clip)
    with create_temporary_directory() as inputs, create_temporary_directory() as outputs:
        files = [inputs / f"{clip.name}.txt" for clip in clips]
        for clip, file in zip(clips, files, strict=True):
            detections = clip.load_tracks(args.detections)
            tubelet.save(detections[detections.label == "person"], file)
        for label, min_score in BYTETRACK_MIN_SCORES.items():
            run_bytetrack(args, files, "--min-score", min_score, "--output", outputs)
            results = [tubelet.load(outputs / file.name) for file in files]
            results = [tracks.replace(classes=("person",)) for tracks in results]
            yield f"ByteTrack, {label}", rate, score_clips(clips, results)["HOTA"]


def save_plot(preset_points, peer_points, yolo_rates, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for points, color, style in (
        (preset_points, TUBELET_COLOR, "o-"),
        (peer_points, PEER_COLOR, "s"),
    ):
        axes.plot(*list(zip(*points, strict=True))[1:], style, color=color)
        for label, *position in points:
            axes.annotate(label, position, (6, 5), textcoords="offset points", color=color)
    for label, rate in yolo_rates.items():
        axes.axvline(rate, color=PEER_COLOR, linestyle=":")
        axes.annotate(
            f"{label} (speed only)",
            (rate, 0.03),
            xycoords=("data", "axes fraction"),
            rotation=90,
            ha="right",
            color=PEER_COLOR,
        )
    axes.set(xscale="log", xlabel=f"Frames per second ({describe_machine()})", ylabel="HOTA")
    axes.set_xticks(ticks := [2, 5, 10, 20, 50, 100, 200], map(str, ticks))
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def run(args):
    clips = find_clips(args.directory)
    timed_clip = find_clips(args.directory / args.timed_clip)[0] if args.timed_clip else clips[-1]
    run_track([timed_clip.video], "--end", "1f")  # downloads and compiles the detector
    yolo_rates = {}
    for runtime, label in YOLO_LABELS.items():
        measurement = measure_yolo(args, timed_clip, runtime)
        yolo_rates[label] = measurement.result / measurement.seconds
    preset_points = list(measure_presets(clips, timed_clip))
    peer_points = list(measure_bytetrack(args, clips, timed_clip))
    table = MarkdownTable("Tracker", "fps", "HOTA")
    for row in *preset_points, *peer_points, *((*item, None) for item in yolo_rates.items()):
        table.print_row(*row)
    save_plot(preset_points, peer_points, yolo_rates, args.plot)
