"""Times YOLO26n on a video, and prints [frame count, seconds, CPU seconds] as JSON.

The network has random weights, which cost the same time but detect nothing, so the tracker has no
work. Start-up is left out.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from contextlib import chdir
from itertools import islice
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
WARM_UP_FRAME_COUNT = 3


def load_ultralytics(args):
    """Ultralytics as installed: PyTorch, with ByteTrack."""
    import torch
    from ultralytics import YOLO

    model = YOLO("yolo26n.yaml")
    options = {"tracker": "bytetrack.yaml", "imgsz": max(args.size), "device": args.device}

    def process_frames():
        for result in model.track(args.video, stream=True, verbose=False, **options):
            torch.set_num_threads(os.process_cpu_count())  # Ultralytics leaves one core idle
            yield result

    return process_frames


def load_openvino(args):
    """Decodes, resizes and detects on every frame, with no tracker."""
    import cv2
    import openvino

    config = {"INFERENCE_NUM_THREADS": os.process_cpu_count(), "ENABLE_HYPER_THREADING": True}
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
        config["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(args.onnx, "CPU", config).create_infer_request()

    def process_frames():
        capture = cv2.VideoCapture(args.video)
        while (image := capture.read()[1]) is not None:
            blob = cv2.dnn.blobFromImage(image, 1 / 255, args.size, swapRB=True)
            yield request.infer([blob], share_inputs=True)

    return process_frames


def export_onnx(args):
    from ultralytics import YOLO

    with tempfile.TemporaryDirectory(dir=args.onnx.parent) as directory, chdir(directory):
        path = YOLO("yolo26n.yaml").export(format="onnx", imgsz=args.size[::-1], nms=False)
        shutil.move(path, args.onnx)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), required=True)
    parser.add_argument(
        "--onnx", type=lambda text: Path(text).absolute(), help="run this export in OpenVINO"
    )
    parser.add_argument("--video", help="without it, the network is exported to --onnx")
    parser.add_argument("--frames", type=int, help="the maximum number of frames to time")
    parser.add_argument("--device", default="cpu", help="for PyTorch")
    args = parser.parse_args()
    if args.video is None:
        export_onnx(args)
        return
    process_frames = (load_openvino if args.onnx else load_ultralytics)(args)
    list(islice(process_frames(), WARM_UP_FRAME_COUNT))
    start, cpu_start = time.perf_counter(), time.process_time()
    frame_count = sum(1 for _ in islice(process_frames(), args.frames))
    print(json.dumps([frame_count, time.perf_counter() - start, time.process_time() - cpu_start]))


if __name__ == "__main__":
    main()
