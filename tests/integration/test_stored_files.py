"""Files written by release 0.1.0 from synthetic inputs. Never regenerate them with a later one."""

import lzma
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tubelet
from tubelet import VideoInfo
from tubelet.batch import cache_key
from tubelet.config.tracking import PRESETS, TrackSettings
from tubelet.detection.few_shot.model_file import load_model, save_model

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "release_0_1_0"
ONNX_OPTIONS = {"model": "ball.onnx", "device": "cpu"}


@pytest.fixture
def stored_files(tmp_path, monkeypatch):
    """Works in a copy, whose video reports the file times that the manifests were written with."""
    shutil.copytree(DATA_DIRECTORY, tmp_path / "data")
    monkeypatch.chdir(tmp_path / "data")
    real_stat = Path.stat

    def stat_with_zero_times(path, **options):
        result = real_stat(path, **options)
        times = {"st_mtime_ns": 0, "st_ctime_ns": 0}
        return os.stat_result(tuple(result), times) if path.suffix == ".mp4" else result

    monkeypatch.setattr(Path, "stat", stat_with_zero_times)


def test_csv_and_parquet_load_with_every_column(tmp_path):
    from_csv = tubelet.load(DATA_DIRECTORY / "tracks.csv")
    from_parquet = tubelet.load(DATA_DIRECTORY / "tracks.parquet")
    assert from_parquet.video == VideoInfo(128, 64, 25.0, 12, "ball.mp4")
    assert from_parquet.frame.tolist() == list(range(12))
    np.testing.assert_allclose(from_csv.box, from_parquet.box, atol=0.05)
    for tracks in (from_csv, from_parquet):
        tubelet.save(tracks, tmp_path / "saved.csv")
        assert (tmp_path / "saved.csv").read_text() == (DATA_DIRECTORY / "tracks.csv").read_text()


def test_model_file_round_trips_byte_for_byte(tmp_path):
    content = lzma.decompress((DATA_DIRECTORY / "tile.model.xz").read_bytes())
    (tmp_path / "tile.model").write_bytes(content)
    detector = load_model(tmp_path / "tile.model")
    assert detector.classes == ("tile",)
    assert (detector.model.window_classifier.bias[0], detector.model.crop_classifier.bias[0]) == (
        2,
        5,
    )
    save_model(detector.model, tmp_path / "saved.model")
    assert (tmp_path / "saved.model").read_bytes() == content


@pytest.mark.parametrize(
    ("directory", "options"),
    [
        ("batch_default", {}),
        ("batch_fast", ONNX_OPTIONS | {"preset": "fast"}),
        ("batch_accurate", ONNX_OPTIONS | {"preset": "accurate"}),
        (
            "batch_options",
            ONNX_OPTIONS
            | {"classes": ["ball"], "min_score": 0.25, "stride": 0.49, "to": "parquet"},
        ),
    ],
)
def test_finished_batch_is_not_tracked_again(stored_files, directory, options):
    for _ in range(2):  # the first run upgrades the manifest's entry
        (outcome,) = tubelet.track_many(["ball.mp4"], directory, **options)
        assert outcome.status == "skipped"


def test_finished_batch_is_tracked_again_with_other_options(stored_files):
    options = ONNX_OPTIONS | {"preset": "fast", "min_score": 0.25}
    (outcome,) = tubelet.track_many(["ball.mp4"], "batch_fast", **options)
    assert outcome.status == "tracked"


def test_new_option_changes_the_cache_keys_only_when_overridden(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class ExtendedSettings(TrackSettings):
        new_option: int = 0

    def compute_keys(settings, option_names):
        keys = cache_key.CacheKeys("model", "balanced", settings, option_names, "csv")
        return keys.compute_key("video"), keys.compute_v1_key("video")

    expected = compute_keys(PRESETS["balanced"], [])
    monkeypatch.setitem(PRESETS, "balanced", ExtendedSettings())
    assert compute_keys(ExtendedSettings(), ["new_option"]) == expected
    key, v1_key = compute_keys(ExtendedSettings(new_option=1), ["new_option"])
    assert key != expected[0]
    assert v1_key is None
