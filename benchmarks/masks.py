"""J of `segment` on clips with DAVIS masks, and its speed against SAM 2's video predictor."""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.peers import DIRECTORY, add_peer_arguments
from benchmarks.support.datasets import CLIPS_HELP, find_clips, format_label
from benchmarks.support.measurement import TUBELET, create_temporary_directory, run_process
from benchmarks.support.tables import MarkdownTable, Score
from tubelet.video.reader import Video

HAS_SCORES = True


def add_arguments(parser):
    parser.add_argument("directories", type=Path, nargs="+", help=f"{CLIPS_HELP}, and masks/")
    add_peer_arguments(parser)
    parser.add_argument(
        "--peer-frames",
        type=int,
        default=9,
        metavar="COUNT",
        help="run the peer on this many frames of each clip (default: %(default)s)",
    )


def load_true_masks(clip):
    return tubelet.load(clip.video.parent / "masks")


def score_clips(clips, get_tracks):
    ground_truth = {clip.name: clip.video.parent / "masks" for clip in clips}
    results = {clip.name: tubelet.segment(clip.video, get_tracks(clip)) for clip in clips}
    return Score(tubelet.evaluate(ground_truth, results).total["J"])


def compare_with_peer(clip, args, directory):
    """CPU seconds per frame and J. `segment` is timed with its start-up, the peer without."""
    tracks_path, output = directory / "tracks.csv", directory / "masks.parquet"
    tubelet.save(clip.ground_truth.tracks, tracks_path)
    measurement = run_process(*TUBELET, "segment", clip.video, tracks_path, "-o", output)
    frames = [frame.to_rgb() for frame in Video(clip.video).iterate_frames(0, args.peer_frames)]
    first = clip.ground_truth.tracks[clip.ground_truth.tracks.frame == 0]
    np.savez(directory / "input.npz", frames=frames, boxes=first.box, ids=first.id)
    paths = directory / "input.npz", directory / "output.npy"
    peer_times = run_process(args.peers, DIRECTORY / "sam2.py", *paths).result.split()[-2:]
    truth, result = (
        table[table.frame < len(frames)] for table in (load_true_masks(clip), tubelet.load(output))
    )
    images = np.load(paths[1])
    peer_masks = map(tubelet.Mask.from_array, images[result.frame] == result.id[:, None, None])
    video = tubelet.VideoInfo(clip.info.width, clip.info.height, frame_count=len(frames))
    scores = [
        tubelet.evaluate(truth.replace(video=video), table.replace(video=video), rules="davis")
        for table in (result, result.replace(mask=list(peer_masks)))
    ]
    seconds = np.array([measurement.seconds, measurement.cpu_seconds]) / clip.info.frame_count
    peer_seconds = np.array(peer_times, float) / len(frames)
    return (
        *(f"{value:.2f}" for value in (seconds[1], peer_seconds[1])),
        *(peer_seconds / seconds).tolist()[::-1],
        *(report.total["J"] for report in scores),
    )


def run(args):
    if args.peers:
        columns = "CPU s a frame", "The peer's", "Ratio", "Wall-clock ratio", "J", "The peer's J"
        table = MarkdownTable("Clip", *columns)
        for clip in (clip for path in args.directories for clip in find_clips(path)):
            with create_temporary_directory() as directory:
                table.print_row(clip.name, *compare_with_peer(clip, args, directory))
        return
    table = MarkdownTable("J", "From the true boxes", "From `track`'s boxes")
    for path in args.directories:
        clips = find_clips(path)
        table.print_row(
            format_label(path),
            score_clips(clips, lambda clip: clip.ground_truth.tracks),
            score_clips(clips, lambda clip: clip.load_tracks(None)),
        )
