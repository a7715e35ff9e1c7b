"""The accuracy and speed of `track --prompt`, with each clip's class names as its prompts."""

from pathlib import Path

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, find_clips, format_label, score_clips
from benchmarks.support.measurement import describe_machine, run_process
from benchmarks.support.tables import MarkdownTable, Score
from benchmarks.support.tracking import run_track
from tubelet.video.reader import Video

HAS_SCORES = True
METRICS = "mAP", "HOTA", "IDF1"
PEER_SCRIPT = Path(__file__).parent / "peers" / "owlvit.py"


def add_arguments(parser):
    parser.add_argument("directories", nargs="*", type=Path, help=CLIPS_HELP)
    parser.add_argument("--exclude", nargs="+", default=[], help="names of clips to leave out")
    parser.add_argument("--absent", help="count the tracks of these prompts, which no clip shows")
    parser.add_argument("--speed", nargs=2, metavar=("VIDEO", "PROMPT"), help="time this run")
    parser.add_argument("--peers", type=Path, help="a Python with `transformers`, for --speed")


def run(args):
    if args.speed:
        print_speed(Path(args.speed[0]), args.speed[1], args.peers)
    if not args.directories:
        return
    table = MarkdownTable("Clips", *(["Tracks"] if args.absent else METRICS))
    for directory in args.directories:
        clips = [clip for clip in find_clips(directory) if clip.name not in args.exclude]
        results = [
            tubelet.track(clip.video, prompt=args.absent or read_prompts(clip)) for clip in clips
        ]
        if args.absent:
            cells = [sum(len(set(tracks.id)) for tracks in results)]
        else:
            scores = score_clips(clips, results)
            cells = [Score(scores[metric]) for metric in METRICS]
        table.print_row(format_label(directory), *cells)


def read_prompts(clip):
    return (clip.video.parent / "labels.txt").read_text().strip().splitlines()


def print_speed(video, prompt, peers):
    """CPU time per frame on one core: tubelet's whole process, and the peer's loop alone."""
    print(describe_machine())
    table = MarkdownTable("Program", "CPU ms per frame")
    measurement = run_track([video], "--prompt", prompt, "--device", "cpu", cores={0})
    table.print_row("tubelet", 1000 * measurement.cpu_seconds / len(Video(video).read_times()))
    if peers:
        seconds = float(run_process(peers, "-I", PEER_SCRIPT, video, prompt, cores={0}).result)
        table.print_row("`transformers`", 1000 * seconds)
