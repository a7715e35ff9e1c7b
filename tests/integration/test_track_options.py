"""Every option of `track` has its effect or is refused, and no input of a run is overwritten."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from support.synthetic_models import find_red, write_ball_video, write_red_finder
from support.synthetic_videos import SquareDetector

import tubelet
from tubelet import TubeletError
from tubelet.config.base import resolve_preset
from tubelet.config.tracking import PRESETS


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    write_ball_video(Path("in/v.mp4"), 6)
    write_red_finder("m.onnx")


@pytest.mark.parametrize(("source", "output"), [("in/v.mp4", "out.csv"), ("in", "out")])
@pytest.mark.parametrize(
    ("arguments", "refused_flag"),
    [
        ("--detail 640", "--detail"),
        ("--detail 384", "--detail"),  # the preset's own value
        ("--max-detail 1024", "--max-detail"),
        ("--preset kang2016 --stride 1", "--stride"),
        ("--preset kang2016 --max-gap 9", "--max-gap"),
        ("--preset kang2016 --no-smooth", "--no-smooth"),
        ("--preset kang2016 --no-skip-still", "--no-skip-still"),
        ("--preset kang2016 --perturbations 0 --perturb-ratio 0.2", "--perturb-ratio"),
        ("--preset fast --anchors 20", "--anchors"),
        ("--tcn", "--tcn"),
        ("--stride 0 --motion-step 0.1", "--motion-step"),
        ("--stride 0.1 --tolerance 0.1", "--tolerance"),
    ],
)
def test_option_without_effect_is_refused(cli, source, output, arguments, refused_flag):
    status, _, errors = cli("track", source, "-o", output, "--model", "m.onnx", *arguments.split())
    assert status == 1 and f"tubelet: {refused_flag} has no effect" in errors
    assert not Path(output).exists()


class ResizingDetector(SquareDetector):
    def get_input_size(self, width, height, short_side):
        return width * short_side // height, short_side

    def detect(self, image):
        self.input_shape = image.shape
        return tubelet.Detections.empty()


def test_detail_reaches_a_detector_that_resizes():
    detector = ResizingDetector()
    tubelet.track("in/v.mp4", model=detector, detail=100, max_detail=120)
    assert detector.input_shape == (100, 200, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": [0]}, "an item of classes is 0, but must be a string"),
        ({"classes": 0}, "an item of classes is 0"),
        ({"stride": "0.5"}, "stride is '0.5', but must be a number"),
        ({"min_score": np.nan}, "min_score is nan"),
        ({"min_score": np.zeros(2)}, "must be a number"),
        ({"detail": 100.5}, "must be an integer"),
        ({"smooth": "false"}, "must be True or False"),
        ({"start": [1]}, "start is"),
        ({"names": 3}, "names is 3"),
        ({"names": {"ball": 0}}, "map class ids to names"),
        ({"names": {"a", "b"}}, "no order"),
        ({"preset": ["fast"]}, "unknown preset"),
        ({"kang": True}, "unknown option"),
        ({"model": 3}, "model has type int"),
        ({"video": 3}, "video"),
        ({"output": 3}, "output is 3"),
        ({"to": "mot"}, "no effect without output"),
        ({"detail": 640}, "--detail has no effect"),
        ({"model": ResizingDetector(), "max_detail": 200}, "--max-detail has no effect below"),
        ({"model": ResizingDetector(), "detail": 640, "object_size": 9}, "--object-size has no"),
        ({"model": SquareDetector(), "names": "coco"}, "--names is for"),
        ({"model": SquareDetector(), "family": "yolox"}, "--family is for"),
        ({"model": SquareDetector(), "device": "cuda"}, "--device cuda is not for"),
    ],
)
def test_invalid_keyword_is_refused(options, message):
    with pytest.raises(TubeletError, match=message):
        tubelet.track(**{"video": "in/v.mp4", "model": find_red} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"classes": None, "stride": None},
        {"classes": "ball,"},
        {"classes": np.array(["ball"]), "names": np.array(["ball"])},
        {"min_score": np.float32(0.5), "max_gap": np.int64(2), "smooth": np.True_},
    ],
)
def test_equivalent_value_types_are_accepted(options):
    assert len(tubelet.track("in/v.mp4", model=find_red, **options)) == 6


def test_validation_leaves_the_cache_key_unchanged():
    assert repr(resolve_preset(PRESETS, "balanced", {"stride": 0.49})) == repr(PRESETS["balanced"])
    assert "max_gap=2," in repr(resolve_preset(PRESETS, "balanced", {"max_gap": 2}))


@pytest.mark.parametrize("output", ["names.txt", "m.onnx", "weights.data"])
def test_model_files_are_not_overwritten(cli, output):
    Path("names.txt").write_text("ball\n")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="weights.data")
    content = Path(output).read_bytes()
    flags = "--model", "m.onnx", "--names", "names.txt", "--to", "mot"
    status, _, errors = cli("track", "in/v.mp4", "-o", output, *flags)
    assert status == 1 and "would replace an input" in errors
    with pytest.raises(TubeletError, match="would replace an input"):
        tubelet.track("in/v.mp4", output, model="m.onnx", names="names.txt", to="mot")
    assert Path(output).read_bytes() == content
