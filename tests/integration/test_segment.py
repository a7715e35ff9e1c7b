import tracemalloc

import numpy as np
import pytest
from PIL import Image
from support.synthetic_masks import ColorPredictor, draw_ellipses

import tubelet
from tubelet import Source, TubeletError
from tubelet.segmentation import instance_masks
from tubelet.segmentation.click import find_clicked_box

STEPS = np.arange(20)[:, None]
MOVING, STATIC = (
    np.array([4, 10, 44, 70]) + STEPS * [5, 0, 5, 0],
    np.tile([120, 40, 180, 90], (20, 1)),
)


@pytest.fixture
def scene(tmp_path):
    frames, ids, tracks = draw_ellipses({2: STATIC, 1: MOVING})
    (tmp_path / "video").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"video/{index:03}.png", compress_level=0)
    return tmp_path / "video", ids, tracks


def compute_ious(tracks, ids):
    expected = ids[tracks.frame] == tracks.id[:, None, None]
    actual = np.array([mask.decode() for mask in tracks.mask])
    return (expected & actual).sum(axis=(1, 2)) / (expected | actual).sum(axis=(1, 2))


def test_masks_are_propagated_between_few_keyframes_and_are_disjoint(scene):
    video, ids, tracks = scene
    predictor = ColorPredictor()
    result = tubelet.segment(video, tracks, predictor=predictor)
    assert compute_ious(result, ids).min() > 0.9
    assert predictor.call_count == 8  # frames 0, 8, 16 and 19 of both tracks
    for _, rows in result.by_frame():
        assert rows.mask[0].compute_iou(rows.mask[1]) == 0


def test_keyframes_are_added_where_the_directions_disagree():
    boxes = np.tile([40, 10, 120, 90], (9, 1))
    frames, ids, tracks = draw_ellipses({1: boxes})
    frames[3:, :, 90:], ids[3:, :, 90:] = 110, 0
    frames[3:, :35], ids[3:, :35] = 110, 0
    predictor = ColorPredictor()
    result = tubelet.segment(frames, tracks, predictor=predictor)
    assert compute_ious(result, ids).min() > 0.85
    assert 2 < predictor.call_count < 9


def test_rows_out_of_view_get_no_mask_and_gaps_and_unlinked_boxes_do(scene):
    video, ids, tracks = scene
    tracks = tracks[(tracks.frame < 3) | (tracks.frame > 16)]
    source, box = np.where(tracks.frame == 1, Source.HIDDEN, Source.DETECTED), tracks.box.copy()
    box[-1] += 500
    changed = tracks.replace(source=source, box=box, id=np.where(tracks.frame > 17, -1, tracks.id))
    result = tubelet.segment(video, changed, predictor=ColorPredictor())
    assert result.has_mask.tolist() == ((tracks.frame != 1) & (box[:, 0] < 500)).tolist()
    assert compute_ious(result.replace(id=tracks.id)[result.has_mask], ids).min() > 0.9


def test_the_command_writes_a_png_for_every_frame_which_eval_scores(
    cli, scene, tmp_path, monkeypatch
):
    video, ids, tracks = scene
    monkeypatch.setattr(instance_masks, "load_mask_predictor", lambda _: ColorPredictor())
    tubelet.save(tracks, tmp_path / "tracks.csv")
    command = "segment", video, tmp_path / "tracks.csv", "-o", tmp_path / "masks", "--to", "davis"
    status, stdout, _ = cli(*command, "--ids", "1", "--end", "10f")
    assert status == 0 and "Made 10 masks" in stdout
    images = np.array([Image.open(tmp_path / f"masks/{index:05}.png") for index in range(20)])
    assert images.max(axis=(1, 2)).tolist() == [1] * 10 + [0] * 10
    (tmp_path / "truth").mkdir()
    for index, image in enumerate(ids):
        Image.fromarray(image).save(tmp_path / f"truth/{index:05}.png")
    assert tubelet.evaluate(tmp_path / "truth", tmp_path / "masks").total["J"] == pytest.approx(
        25, abs=1
    )


@pytest.mark.parametrize(
    ("name", "options", "track_id", "cause"),
    [
        ("a.csv", {}, 1, "csv cannot hold masks"),
        ("a.json", {"to": "label-studio"}, 1, "cannot hold masks"),
        ("a", {"to": "davis"}, -1, "needs track ids"),
        ("a", {"to": "davis"}, 70_000, "id is 70000"),
        ("a.json", {"classes": "persn"}, 1, "nearest is 'person'"),
        ("a.json", {"ids": [4]}, 1, "no id 4"),
    ],
)
def test_invalid_requests_are_refused_before_the_work(tmp_path, name, options, track_id, cause):
    frames, _, tracks = draw_ellipses({1: MOVING[:1]})
    predictor = ColorPredictor()
    with pytest.raises(TubeletError, match=cause):
        tubelet.segment(
            frames, tracks.replace(id=[track_id]), tmp_path / name, predictor=predictor, **options
        )
    assert predictor.call_count == 0 and not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_masks():
    class NoisePredictor(ColorPredictor):
        def predict_masks(self, image, prompt):
            return np.random.default_rng(0).normal(0, 8, (1, 64, 64)).astype("f4"), np.ones(1)

    def measure_peak(frame_count):
        frames, _, tracks = draw_ellipses({1: np.tile([0, 0, 192, 96], (frame_count, 1))})
        tracemalloc.start()
        result = tubelet.segment(frames, tracks, predictor=NoisePredictor())
        retained, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak, retained, sum(len(mask.counts) for mask in result.mask)

    (short_peak, _, _), (long_peak, retained, mask_bytes) = measure_peak(25), measure_peak(100)
    assert long_peak < 1.1 * short_peak and retained < mask_bytes / 2


def test_a_click_gives_the_box_of_the_object_under_it():
    (image,), _, _ = draw_ellipses({1: MOVING[:1], 2: STATIC[:1]})
    assert find_clicked_box(image, (150, 60), ColorPredictor()) == pytest.approx(STATIC[0], abs=1.5)
    with pytest.raises(TubeletError, match="click is 192,5, outside the 192 x 96 frame"):
        find_clicked_box(image, (192, 5), ColorPredictor())
