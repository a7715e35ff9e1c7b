"""The GPU's code, run on ONNX Runtime's CPU provider."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import openvino
import pytest
from skimage import data
from support.synthetic_models import write_ball_video, write_nms_model, write_red_finder

import tubelet
from tubelet.config.model import ModelSettings
from tubelet.core import boxes
from tubelet.detection.loader import load_detector
from tubelet.networks.runtime import inference

onnxruntime = pytest.importorskip("onnxruntime")
from tubelet.networks.runtime import cuda  # noqa: E402

pytestmark = pytest.mark.skipif(
    cuda.PROVIDER in onnxruntime.get_available_providers(), reason="needs a build without CUDA"
)


@pytest.fixture
def track(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    write_ball_video(tmp_path / "v.mp4")
    write_red_finder("m.onnx", ("n", 3, 64, 64))
    return lambda device: cli(
        "track", "v.mp4", "-o", f"{device}.csv", "--model", "m.onnx", "--device", device
    )


@pytest.fixture
def with_extra(monkeypatch):
    monkeypatch.setattr(inference, "distributions", lambda name: [name])
    cuda.get_unavailable_reason.cache_clear()
    yield
    cuda.get_unavailable_reason.cache_clear()


@pytest.fixture
def with_gpu(with_extra, monkeypatch):
    monkeypatch.setattr(cuda, "PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(cuda, "PROVIDER_OPTIONS", {})


def test_without_the_extra(track):
    status, _, errors = track("cuda")
    assert status == 1 and "the 'cuda' extra" in errors
    assert track("auto")[::2] == (0, "Detecting on the CPU\n")


def test_auto_does_not_import_onnxruntime():
    code = "from tubelet.networks.runtime.inference import *; import sys; "
    code += "print(select_device('auto'), *sys.modules)"
    output_words = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ
    ).split()
    assert output_words[0] == "cpu" and "onnxruntime" not in output_words


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_with_the_extra_but_no_gpu(track, with_extra, tmp_path):
    status, _, errors = track("cuda")
    assert status == 1 and "cannot use the device cuda" in errors and errors.count("\n") == 1
    assert not (tmp_path / "cuda.csv").exists()
    status, _, errors = track("auto")
    assert status == 0 and errors.startswith("Detecting on the CPU: ")


def test_half_precision_gives_the_same_tracks(track, with_gpu, tmp_path):
    assert track("auto")[::2] == (0, "Detecting on the GPU\n")
    track("cpu")
    gpu, cpu = tubelet.load("auto.csv"), tubelet.load("cpu.csv")
    assert len(gpu) == 25 and gpu.box == pytest.approx(cpu.box, abs=0.1)
    (fp16_graph,) = tmp_path.glob("cache/models/*-cuda-*.onnx")
    assert onnx.TensorProto.FLOAT16 in {
        item.data_type for item in onnx.load(fp16_graph).graph.initializer
    }


@pytest.fixture
def batch_sizes(with_gpu, monkeypatch):
    sizes, run_network = [], cuda.CudaNetwork.__call__

    def record_size(network, inputs):
        sizes.append(len(inputs["tubelet_images"]))
        return run_network(network, inputs)

    monkeypatch.setattr(cuda.CudaNetwork, "__call__", record_size)
    return sizes


@pytest.mark.parametrize(("batch_axis", "expected"), [("n", [4]), (1, [1] * 4), (2, [2] * 4)])
def test_images_are_batched_if_the_batch_axis_is_dynamic(track, batch_sizes, batch_axis, expected):
    detector = load_detector(write_red_finder("b.onnx", (batch_axis, 3, 64, 64)), ModelSettings())
    images = np.zeros((4, 64, 64, 3), np.uint8)
    for width, image in enumerate(images, 1):
        image[:9, :width, 0] = 255
    batch_sizes.clear()
    assert [result.box[0, 2] for result in detector.detect_batch(list(images))] == [1, 2, 3, 4]
    assert batch_sizes == expected


def test_batches_and_results_are_the_same_in_every_run(track, batch_sizes):
    frames = np.full((12, 160, 320, 3), 90, np.uint8)
    for index, image in enumerate(frames):
        image[40:70, 20 + 4 * index : 50 + 4 * index] = 255, 0, 0
    runs = set()
    for _ in range(3):
        batch_sizes.clear()
        tubelet.track(frames, "out.csv", model="m.onnx", device="cuda", fps=4)
        runs.add((tuple(sorted(batch_sizes)), Path("out.csv").read_bytes()))
    assert len(runs) == 1 and max(batch_sizes) > 1 and len(tubelet.load("out.csv"))


def test_graph_with_nms_matches_the_cpu_in_a_batch(track, with_gpu):
    path = write_nms_model("nms.onnx")
    gpu, cpu = (load_detector(path, ModelSettings(device=device)) for device in ("cuda", "cpu"))
    images = [np.full((64, 64, 3), brightness, np.uint8) for brightness in (0, 100, 200)]
    for detections, image in zip(gpu.detect_batch(images), images, strict=True):
        expected = cpu.detect(image)
        assert len(expected) == 6
        assert detections.box == pytest.approx(expected.box, abs=0.001)
    (cuda_graph,) = map(onnx.load, Path("cache/models").glob("*-cuda-*.onnx"))
    assert all(item.data_type != onnx.TensorProto.FLOAT16 for item in cuda_graph.graph.initializer)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("pattern", ["models/*.onnx", "*/*"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_entry_is_rebuilt(track, with_gpu, device, pattern, kept_fraction):
    track(device)
    expected = Path(f"{device}.csv").read_bytes()
    (graph_path,) = Path("cache/models").glob("*.onnx")
    graph_size = graph_path.stat().st_size
    for path in filter(Path.is_file, Path("cache").glob(pattern)):
        path.chmod(0o600)
        os.truncate(path, int(path.stat().st_size * kept_fraction))
    assert track(device)[0] == 0
    assert Path(f"{device}.csv").read_bytes() == expected
    assert graph_path.stat().st_size == graph_size


@pytest.mark.parametrize("is_filled", [True, False])
def test_read_only_cache_is_usable(track, is_filled):
    track("cpu")
    if not is_filled:
        shutil.rmtree("cache")
        Path("cache").mkdir()
    cache_paths = [Path("cache"), *Path("cache").rglob("*")]
    for path in cache_paths:
        path.chmod(0o555)
    # Root ignores modes unless it gives up this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    arguments = "track", "v.mp4", "-o", "again.csv", "--model", "m.onnx", "--device", "cpu"
    subprocess.run([*prefix, sys.executable, "-m", "tubelet", *arguments], check=True)
    assert Path("again.csv").read_bytes() == Path("cpu.csv").read_bytes()
    assert set(Path("cache").rglob("*")) == set(cache_paths[1:])


def test_cpu_precision_and_instruction_set_are_explicit(track, monkeypatch):
    configs, compile_model = [], openvino.Core.compile_model

    def record_config(core, graph, device, config):
        configs.append((config["INFERENCE_PRECISION_HINT"], os.environ["ONEDNN_MAX_CPU_ISA"]))
        return compile_model(core, graph, device, config)

    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setattr(openvino.Core, "compile_model", record_config)
    assert track("cpu")[0] == 0 and configs == [("f32", "AVX512_CORE_FP16")]


@pytest.mark.parametrize(
    ("machine", "precision"),
    [("x86_64", "int8"), ("AMD64", "int8"), ("arm64", "float"), ("aarch64", "float")],
)
def test_default_detector_is_quantized_on_x86_only(monkeypatch, machine, precision):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("tubelet.detection.detr.open_network", lambda *_: None)
    detector = load_detector(None, ModelSettings(device="cpu"))
    assert detector.fingerprint == f"detr-r50-{precision}-v1"


def test_a_function_cannot_be_put_on_the_gpu():
    with pytest.raises(tubelet.TubeletError, match="--device cuda is not for a function"):
        load_detector(lambda image: [], ModelSettings(device="cuda"))


@pytest.mark.heavy
def test_detr_in_batches_agrees_with_the_cpu(with_gpu):
    images = [data.chelsea(), data.coffee()[50:350, 70:521]]
    gpu, cpu = (load_detector(None, ModelSettings(device=device)) for device in ("cuda", "cpu"))
    assert gpu.fingerprint != cpu.fingerprint
    for detections, image in zip(gpu.detect_batch(images), images, strict=True):
        expected = cpu.detect(image)
        best = expected[expected.score.argmax()]
        same_class = detections[detections.label == best.label[0]]
        assert boxes.compute_iou(same_class.box, best.box).max() > 0.95
