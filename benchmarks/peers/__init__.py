"""Runs the peers' scripts, which need a Python environment of their own and import no tubelet."""

import json
import math
from pathlib import Path

from benchmarks.support.measurement import Measurement, run_process
from tubelet import TubeletError
from tubelet.core.filesystem import get_cache_root

DIRECTORY = Path(__file__).parent
YOLO_STRIDE = 32  # input sides are multiples of this


def add_peer_arguments(parser, *, required=False):
    parser.add_argument(
        "--peers", metavar="PYTHON", required=required, help="the peers' Python interpreter"
    )


def add_yolo_arguments(parser, *, required=False):
    add_peer_arguments(parser, required=required)
    parser.add_argument(
        "--peer-width",
        type=int,
        default=640,
        metavar="PIXELS",
        help="the long side of YOLO26n's input (default: %(default)s)",
    )
    parser.add_argument(
        "--peer-frames",
        type=int,
        default=200,
        metavar="COUNT",
        help="time YOLO26n on at most this many frames of each clip (default: %(default)s)",
    )


def measure_yolo(args, clip, runtime="openvino", device="cpu"):
    """YOLO26n's loop over `clip`, without its start-up. The result is the frame count."""
    if args.peers is None:
        raise TubeletError("comparing with YOLO26n needs --peers PYTHON")
    sides = clip.info.width, clip.info.height
    width, height = (
        YOLO_STRIDE * math.ceil(side * args.peer_width / max(sides) / YOLO_STRIDE) for side in sides
    )
    command = args.peers, DIRECTORY / "yolo.py", "--size", width, height, "--device", device
    if runtime == "openvino":
        path = get_cache_root() / "benchmarks" / f"yolo26n-{width}x{height}.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        command += "--onnx", path
        if not path.exists():  # in another process, so that PyTorch's threads are gone when timing
            run_process(*command)
    output = run_process(*command, "--video", clip.video, "--frames", args.peer_frames).result
    return Measurement(*json.loads(output.splitlines()[-1]))


def run_bytetrack(args, detection_files, *options):
    """Returns the seconds that ByteTrack's `update` calls took."""
    script = DIRECTORY / "bytetrack.py"
    return float(run_process(args.peers, script, *detection_files, *options).result)
