"""The speed of `link` beside Roboflow's ByteTrack; then its time and memory on many detections.

The comparison is in process, and leaves out reading the files for both.
"""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.peers import add_peer_arguments, run_bytetrack
from benchmarks.support.datasets import SEQUENCES_HELP, SequenceSet
from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    describe_machine,
    measure_call,
    run_process,
)
from benchmarks.support.tables import MarkdownTable

RECALL = 0.9


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=SEQUENCES_HELP)
    add_peer_arguments(parser, required=True)
    parser.add_argument("--boxes", type=int, default=1_000_000, help="default: %(default)s")


def print_peer_comparison(args):
    table = MarkdownTable("Set", "Detections", "ByteTrack, s", "`link`, s", "Ratio")
    for sequences in map(SequenceSet, args.directories):
        inputs = [tubelet.load(path) for path in sequences.detection_files]
        tubelet.link(inputs[0][:100])  # imports the linker
        seconds = sum(measure_call(tubelet.link, detections).seconds for detections in inputs)
        peer_seconds = run_bytetrack(args, sequences.detection_files)
        cells = f"{sum(map(len, inputs)):,}", f"{peer_seconds:.2f}", f"{seconds:.2f}"
        table.print_row(sequences.label, *cells, peer_seconds / seconds)


def simulate_pedestrians(person_count, detection_count):
    """Noisy detections of people who move along sinusoids in a 1080p frame."""
    rng, frame_count = np.random.default_rng(0), round(detection_count / RECALL / person_count)
    frequency = rng.uniform(0, 0.003, (2, 1, person_count))
    phase = rng.uniform(0, 7, (2, 1, person_count))
    x, y = np.sin(phase + frequency * np.arange(frame_count)[:, None]) / 2 + 0.5
    corner = np.stack([1880 * x, 980 * y], axis=-1).reshape(-1, 2)
    detections = tubelet.Detections(
        box=np.hstack([corner, corner + np.array([40, 100])]) + rng.normal(0, 2, (x.size, 4)),
        frame=np.arange(frame_count).repeat(person_count),
        score=rng.beta(5, 1, x.size),
    )
    return detections[np.sort(rng.permutation(x.size)[:detection_count])]


def print_scaling(detection_count):
    table = MarkdownTable("The whole command", "Detections", "Seconds", "Peak MB")
    for person_count in 10, 200:
        detections = simulate_pedestrians(person_count, detection_count)
        with create_temporary_directory() as directory:
            tubelet.save(detections, source := directory / "det.txt")
            output = directory / "tracks.txt"
            measurement = run_process(*TUBELET, "link", source, "-o", output, "--fps", 25)
        cells = f"{len(detections):,}", measurement.seconds, round(measurement.peak_megabytes)
        table.print_row(f"{person_count} people", *cells)


def run(args):
    print(describe_machine())
    print_peer_comparison(args)
    print_scaling(args.boxes)
