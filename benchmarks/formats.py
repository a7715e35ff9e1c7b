"""The speed of each format's writer and reader, and the size of its files."""

import numpy as np
from PIL import Image

import tubelet
from benchmarks.support.measurement import create_temporary_directory, measure_call
from benchmarks.support.tables import MarkdownTable
from tubelet.config.format_registry import FORMAT_MODULES

BOXES_PER_FRAME, TRACK_LENGTH, WIDTH, HEIGHT = 100, 250, 1920, 1080
IMAGE_SIZE = 32, 18  # tiny, so that copying images does not dominate YOLO's time


def add_arguments(parser):
    parser.add_argument("--boxes", type=int, default=1_000_000, help="default: %(default)s")


def simulate_tracks(box_count, image_directory):
    """Boxes that move along sinusoids. Writes one image for each frame into `image_directory`."""
    rng, frame_count = np.random.default_rng(0), box_count // BOXES_PER_FRAME
    frame, index = np.divmod(np.arange(frame_count * BOXES_PER_FRAME), BOXES_PER_FRAME)
    phase = rng.uniform(0, 100, (BOXES_PER_FRAME, 2))[index] + frame[:, None] / [90, 130]
    corner = (0.45 + 0.4 * np.sin(phase)) * [WIDTH, HEIGHT]
    box = np.hstack([corner, corner + np.array([60, 140])]) + rng.normal(0, 0.5, (len(frame), 4))
    image_directory.mkdir()
    for frame_index in range(frame_count):
        Image.new("RGB", IMAGE_SIZE).save(image_directory / f"{frame_index:06d}.jpg")
    return tubelet.Tubelets(
        box=box,
        frame=frame,
        time=frame / 25,
        id=frame // TRACK_LENGTH * BOXES_PER_FRAME + index + 1,
        score=rng.random(len(frame)),
        class_id=index % 2,
        classes=("person", "car"),
        video=tubelet.VideoInfo(WIDTH, HEIGHT, 25, frame_count, str(image_directory)),
    )


def adapt_tracks(tracks, format):
    """OTB holds one object, and YOLO's boxes are relative to the images."""
    if format == "otb":
        return tracks.replace(frame=np.arange(len(tracks)), id=None)
    return tracks.replace(box=tracks.box * IMAGE_SIZE[0] / WIDTH) if format == "yolo" else tracks


def run(args):
    table = MarkdownTable(f"{args.boxes:,} boxes", "Write, CPU s", "Read, CPU s", "MB")
    with create_temporary_directory() as directory:
        simulated = simulate_tracks(args.boxes, directory / "images")
        for format in (name for name in FORMAT_MODULES if name != "davis"):  # it holds only masks
            tracks, path = adapt_tracks(simulated, format), directory / format
            writing = measure_call(tubelet.save, tracks, path, format)
            reading = measure_call(tubelet.load, path, format)
            assert len(reading.result) == len(tracks)
            size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
            table.print_row(format, writing.cpu_seconds, reading.cpu_seconds, round(size / 1e6))
