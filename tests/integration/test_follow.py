"""The default method of `follow`, on synthetic videos with exact ground truth."""

import logging

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support.samples import BIKES
from support.synthetic_masks import ColorPredictor, draw_ellipses
from support.synthetic_videos import (
    HEIGHT,
    SIDE,
    WIDTH,
    SquareDetector,
    draw_squares,
    encode_video,
    make_texture,
)

import tubelet
from tubelet import Source, TubeletError, Tubelets
from tubelet.api.follow import save_grid_image
from tubelet.core import boxes
from tubelet.segmentation import instance_masks, mask_prediction

FRAME_COUNT = 30


def make_box(x, y):
    return np.array([x, y, x + SIDE, y + SIDE]).round()


def format_box(box):
    return ",".join(map(str, boxes.convert_xyxy_to_xywh(box)))


def assert_overlap(tracks, expected, min_iou=0.7):
    assert boxes.compute_iou(tracks.box, expected).min() > min_iou


RED = np.array([make_box(20 + 5 * k, 110 + 20 * np.sin(k / 4)) for k in range(FRAME_COUNT)])
BLUE = np.array([make_box(270 - 2 * k, 10) for k in range(FRAME_COUNT)])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = (
        draw_squares([("red", *r[:2]), ("blue", *b[:2])]) for r, b in zip(RED, BLUE, strict=True)
    )
    return encode_video(tmp_path_factory.mktemp("video") / "squares.mp4", frames)


def test_every_frame_gets_a_box_and_a_score(video, cli, tmp_path):
    status, out, _ = cli("follow", video, "--box", format_box(RED[0]), "-o", tmp_path / "path.csv")
    tracks = tubelet.load(tmp_path / "path.csv")
    assert (status, out.split(";")[0]) == (
        0,
        "30 boxes, of which 0 are hidden or outside the frame",
    )
    assert tracks.frame.tolist() == list(range(FRAME_COUNT))
    np.testing.assert_allclose(tracks.time, tracks.frame / 25)
    assert tracks.source.tolist() == [Source.DRAWN] + [Source.TRACKED] * (FRAME_COUNT - 1)
    assert tracks.score.min() > 0.5
    assert_overlap(tracks, RED, 0.8)


def test_tracking_is_bidirectional_within_the_frame_range(video):
    tracks = tubelet.follow(
        video, box=format_box(RED[15]), frame=15, label="tile", start="5f", end="25f"
    )
    assert tracks.frame.tolist() == list(range(5, 25))
    assert set(tracks.label) == {"tile"}
    np.testing.assert_array_equal(tracks[tracks.source == Source.DRAWN].box, [RED[15]])
    assert_overlap(tracks, RED[5:25])


def test_a_class_alone_finds_its_own_first_box(video):
    tracks = tubelet.follow(video, label="blue", model=SquareDetector(), end="12f")
    assert set(tracks.label) == {"blue"}
    assert_overlap(tracks, BLUE[:12])


def test_a_click_gives_the_first_box_and_masks_cover_the_object(cli, tmp_path, monkeypatch):
    for module in instance_masks, mask_prediction:
        monkeypatch.setattr(module, "load_mask_predictor", lambda *_: ColorPredictor())
    expected = np.array([(40 + 2 * k, 30, 80 + 2 * k, 60) for k in range(4)])
    video = encode_video(tmp_path / "ellipse.mp4", draw_ellipses({1: expected}, (HEIGHT, WIDTH))[0])
    output = tmp_path / "path.parquet"
    assert cli("follow", video, "--click", "3:66,45@3", "--masks", "-o", output)[0] == 0
    tracks = tubelet.load(output)
    assert (set(tracks.id), tracks.source[3]) == ({3}, Source.DRAWN)
    assert_overlap(tracks, expected)
    areas = [mask.area for mask in tracks.mask]
    np.testing.assert_allclose(areas, np.pi * 20 * 15, rtol=0.15)


def test_a_correction_is_met_exactly_and_reuses_the_first_run(video, caplog):
    tubelet.follow(video, box=format_box(RED[0]))
    shifted = RED[20] + 4
    caplog.clear()
    with caplog.at_level(logging.INFO, "tubelet"):
        tracks = tubelet.follow(video, box=[f"{format_box(shifted)}@20", format_box(RED[0])])
    assert caplog.messages == ["Reusing the work done from frame 0"]
    np.testing.assert_array_equal(tracks.box[[0, 20]], [RED[0], shifted])
    assert_overlap(tracks, RED, 0.6)


def test_a_correction_retracks_in_both_directions(tmp_path):
    # The object changes color and position at a shot boundary, so it needs a second box.
    expected = np.array(
        [make_box(20 + k, 30) if k < 10 else make_box(250 - k, 180) for k in range(24)]
    )
    frames = (
        draw_squares([("red" if k < 10 else "blue", *expected[k, :2])], k // 10 > 0)
        for k in range(24)
    )
    video = encode_video(tmp_path / "cut.mp4", frames)
    assert_overlap(
        tubelet.follow(video, box=[format_box(expected[0]), f"{format_box(expected[18])}@18"]),
        expected,
    )


def test_the_review_pages_file_is_followed_and_its_other_tracks_are_kept(video, cli, tmp_path):
    reviewed = Tubelets(
        box=[RED[0], BLUE[3], BLUE[4]],
        frame=[0, 3, 4],
        id=[7, 2, 2],
        class_id=[0, 1, 1],
        classes=("fox", "jay"),
        source=[Source.DRAWN, Source.DETECTED, Source.TRACKED],
    )
    tubelet.save(reviewed, tmp_path / "reviewed.csv")
    cli("follow", video, "--tracks", tmp_path / "reviewed.csv", "-o", tmp_path / "followed.csv")
    tracks = dict(tubelet.load(tmp_path / "followed.csv").by_track())
    assert (set(tracks[7].label), set(tracks[2].label)) == ({"fox"}, {"jay"})
    assert_overlap(tracks[7], RED)
    np.testing.assert_array_equal(tracks[2].box, BLUE[3:5])


def test_a_track_id_gives_the_first_box(video):
    existing = Tubelets(box=[RED[3], BLUE[3], BLUE[4]], frame=[3, 3, 4], id=[1, 2, 2])
    tracks = tubelet.follow(video, tracks=existing, ids=[2], end="12f")
    assert set(tracks.id) == {2}
    assert_overlap(tracks, BLUE[:12])


def test_the_box_grows_with_the_object(tmp_path):
    sides = (40 * 1.015 ** np.arange(45)).round().astype(int) // 2 * 2
    sprite = np.dstack([make_texture(seed, SIDE, SIDE) for seed in (1, 2, 3)])
    expected = boxes.convert_center_to_xyxy(
        np.array([160, 120]) + 0 * sides[:, None], np.c_[sides, sides]
    )

    def generate_images():
        for x1, y1, x2, y2 in expected.astype(int):
            rgb = draw_squares([])
            rgb[y1:y2, x1:x2] = cv2.resize(sprite, (x2 - x1, y2 - y1))
            yield rgb

    assert_overlap(
        tubelet.follow(
            encode_video(tmp_path / "near.mp4", generate_images()), box=format_box(expected[0])
        ),
        expected,
    )


def test_frames_behind_a_wall_are_hidden_and_those_past_the_edge_are_outside(tmp_path):
    expected = np.array([make_box(10 + 5 * k, 100) for k in range(75)])

    def generate_images():
        for x, y, *_ in expected:
            rgb = draw_squares([])
            if visible_width := min(max(WIDTH - int(x), 0), SIDE):
                sprite = draw_squares([("red", 0, y)])[100 : 100 + SIDE, :visible_width]
                rgb[100 : 100 + SIDE, int(x) : int(x) + visible_width] = sprite
            rgb[:, 120:200] = np.dstack([make_texture(5, 80, HEIGHT) // 2] * 3)
            yield rgb

    tracks = tubelet.follow(
        encode_video(tmp_path / "wall.mp4", generate_images()), box=format_box(expected[0])
    )
    visible_rows = np.r_[1:14, 39:54]
    assert set(tracks.source[visible_rows]) == {Source.TRACKED}
    assert set(tracks.source[24:30]) == {Source.HIDDEN}
    assert set(tracks.source[66:]) == {Source.OUTSIDE}
    assert tracks.score[24:30].max() < 0.5
    assert_overlap(tracks[visible_rows], expected[visible_rows])
    assert_overlap(tracks[24:30], expected[24:30], 0.3)


def test_a_slow_partial_occlusion_does_not_shrink_the_box(tmp_path):
    def generate_images():
        for index in range(30):
            image = draw_squares([("red", 100 + index // 2, 100)])
            image[:, max(165 - index * 2, 132) :] = make_texture(5)[
                :, : WIDTH - max(165 - index * 2, 132), None
            ]
            yield image

    video = encode_video(tmp_path / "occluder.mp4", generate_images(), fps=10)
    tracks = tubelet.follow(video, box=format_box(make_box(100, 100)))
    assert_overlap(tracks, np.array([make_box(100 + index // 2, 100) for index in range(30)]), 0.8)


def test_nothing_in_another_shot_is_taken_for_the_object():
    # Backwards from a cyclist: a van occludes him, and before frame 76 the shot is of dark cars.
    tracks = tubelet.follow(BIKES, box=(360, 10, 120, 220), frame=120, start="35f", end="125f")
    assert tracks[tracks.frame > 108].in_view.all()
    assert not tracks[tracks.frame < 76].in_view.any()


def test_a_box_that_drifts_onto_background_is_not_confident():
    # Backwards from a car behind a fence. Before frame 137 the shot is another one.
    tracks = tubelet.follow(BIKES, box=(363, 106, 85, 50), frame=149, start="85f", end="150f")
    assert tracks[tracks.frame > 140].score.min() > 0.9
    assert tracks[tracks.frame < 135].score.max() < 0.75


def test_a_distractor_does_not_replace_an_object_that_is_gone(tmp_path):
    frames = (draw_squares([("red", 220, 150)] + [("red", 60, 60)] * (k < 8)) for k in range(50))
    tracks = tubelet.follow(
        encode_video(tmp_path / "twins.mp4", frames), box=format_box(make_box(60, 60))
    )
    assert tracks[:5].score.min() > 0.9
    assert not tracks[12:].in_view.any()


def test_two_ids_never_stay_on_one_object(tmp_path):
    # Two identical objects, of which one vanishes: alone, its box would move to the other.
    static_box, vanishing_box = make_box(110, 100), make_box(160, 100)
    frames = (draw_squares([("red", 110, 100)] + [("red", 160, 100)] * (k < 8)) for k in range(40))
    video = encode_video(tmp_path / "twins.mp4", frames)
    tracks = dict(
        tubelet.follow(
            video, box=[f"1:{format_box(vanishing_box)}", f"2:{format_box(static_box)}"]
        ).by_track()
    )
    assert_overlap(tracks[2], static_box)
    assert_overlap(tracks[1][:8], vanishing_box)
    assert not tracks[1][12:].in_view.any()


def test_maps_are_drawn_over_the_video(video, cli, tmp_path):
    arguments = "--box", format_box(RED[0]), "-o", tmp_path / "path.csv", "--render"
    videos = []
    for name, *flags in ("plain.mp4",), ("maps.mp4", "--maps"):
        assert cli("follow", video, *arguments, tmp_path / name, *flags)[0] == 0
        with av.open(tmp_path / name) as container:
            videos.append([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])
    assert len(videos[1]) == FRAME_COUNT
    change = cv2.absdiff(videos[0][10], videos[1][10]).max(axis=2)
    x1, y1, x2, y2 = RED[10].astype(int)
    assert change[y1:y2, x1:x2].mean() > 25 > change[:, 250:].mean() * 5


def test_a_frame_is_saved_with_a_grid(video, cli, tmp_path):
    assert cli("follow", video, "--grid", tmp_path / "grid.png", "--frame", 29)[0] == 0
    image = np.asarray(Image.open(tmp_path / "grid.png")).astype(int)
    red, blue = (np.argwhere(image[..., c] - image[..., 1] > 60).mean(axis=0)[::-1] for c in (0, 2))
    np.testing.assert_allclose(
        (red - blue) / 3, boxes.compute_box_center(RED[29] - BLUE[29]), atol=1
    )


@pytest.mark.parametrize("arguments", [["--maps"], ["--box", "1,2,30,30"], ["--start", "3f"]])
def test_grid_refuses_options_without_effect(video, cli, tmp_path, arguments):
    status, _, error = cli("follow", video, "--grid", tmp_path / "grid.png", *arguments)
    assert (status, f"{arguments[0]} would have no effect" in error) == (1, True)


def test_grid_never_overwrites_an_input_image(cli, tmp_path):
    for index in range(2):
        Image.fromarray(draw_squares([])).save(tmp_path / f"{index}.jpg")
    original = (tmp_path / "1.jpg").read_bytes()
    assert cli("follow", tmp_path, "--grid", tmp_path / "1.jpg")[0] == 1
    with pytest.raises(TubeletError):
        save_grid_image(tmp_path, tmp_path / "1.jpg")
    assert (tmp_path / "1.jpg").read_bytes() == original


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--box", "400,10,20,20"], "lies outside the frame"),
        (["--box=-30,10,20,20"], "lies outside the frame"),
        (["--box", "10,10,0,20"], "needs a width and height"),
        (["--box", "10,10,20,-5"], "needs a width and height"),
        (["--box", "0,0,5000,5000"], "far larger than the frame"),
        (["--box", "10,10,20,20", "--frame", "30"], "on frame 30, which is out of range"),
        (["--box", "10,10,20,20@-1"], "on frame -1, which is out of range"),
    ],
)
def test_a_bad_box_reports_the_videos_size_and_length(video, cli, tmp_path, arguments, cause):
    status, _, error = cli("follow", video, *arguments, "-o", tmp_path / "path.csv")
    assert (status, error.count("\n")) == (1, 1)
    assert cause in error
    assert "320 x 240 pixels and has 30 frames" in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to follow"),
        ({"box": "1,2,3"}, "must be X,Y,W,H"),
        ({"box": (1, 2, np.nan, 9)}, "needs a width and height"),
        ({"box": ["1,2,30,30", "5,5,30,30"]}, "two boxes on frame 0"),
        ({"box": "1,2,30,30", "maps": True}, "needs --render"),
        ({"box": "1,2,30,30", "preset": "lee2016"}, "needs --class"),
        ({"box": "1,2,30,30", "max_speed": 2}, "--max-speed has no effect"),
        ({"box": "1,2,30,30", "model": SquareDetector()}, "--model has no effect"),
        ({"box": "1,2,30,30", "names": "coco"}, "--names has no effect"),
        ({"box": "1,2,30,30", "device": "cuda"}, "--device cuda has no effect"),
        ({"segmenter": np.zeros_like, "model": SquareDetector()}, "--model has no effect"),
        ({"box": "1,2,30,30@3", "frame": 2}, "needs --box or --click without @FRAME"),
        ({"click": "1,2,3"}, "the click '1,2,3' must be X,Y"),
        ({"click": "5,5@30"}, "on frame 30, which is out of range"),
        ({"prompt": "tile", "label": "red"}, "--class has no effect with --prompt"),
        ({"prompt": "tile", "box": "1,2,30,30"}, "--prompt has no effect"),
        ({"box": "1,2,30,30", "from_": "mot"}, "needs --tracks FILE"),
        ({"box": "1,2,30,30", "to": "mot"}, "needs `output`"),
        ({"tracks": Tubelets(box=RED[:1]), "ids": [1], "label": "dog"}, "--class has no effect"),
        ({"ids": [1]}, "needs --tracks"),
        ({"tracks": Tubelets(box=RED[:1])}, "no drawn boxes"),
        ({"tracks": Tubelets(box=RED[:1]), "ids": [5]}, "no box with id 5"),
        ({"label": "rde", "model": SquareDetector()}, "the nearest is 'red'"),
    ],
)
def test_invalid_arguments_name_their_cause(video, options, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.follow(video, **options)


@pytest.mark.parametrize("box", ["0,0,320,240", "5,5,2,2", "0,100,320,3", "-20,-20,40,40"])
def test_degenerate_boxes_on_a_blank_video_give_finite_trajectories(tmp_path, box):
    video = encode_video(tmp_path / "blank.mp4", [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * 3)
    tracks = tubelet.follow(video, box=box)
    assert len(tracks) == 3
    assert np.isfinite(tracks.box).all() and np.isfinite(tracks.score).all()
