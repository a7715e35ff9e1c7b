import av
import numpy as np
import pytest
from support import video_variants
from support.video_variants import find_beep_times, read_images, write_rotated_copy

import tubelet
from tubelet import Mask, Source, TubeletError, Tubelets, VideoInfo
from tubelet.video.reader import Video
from tubelet.visualization import labels as label_module
from tubelet.visualization.labels import render_label_image
from tubelet.visualization.palette import get_track_color

get_variant = video_variants.get_variant

NO_TRACKS = Tubelets.empty()
RARE_VARIANTS = (
    "raw.h264", "10-bit.mp4", "grey.mkv", "alpha.mov", "mjpeg.avi", "interlaced.mp4", "joined.ts",
)  # fmt: skip


@pytest.fixture
def tracks(tmp_path):
    """A cat that walks right and is interpolated on frames 20 to 29, and a low-confidence dog."""
    frame = np.arange(60)
    cat = np.array([10, 30, 50, 70]) + frame[:, None] * [1, 0, 1, 0]
    table = Tubelets(
        box=np.vstack([cat, np.tile([120, 40, 150, 90], (60, 1))]),
        frame=np.tile(frame, 2),
        id=np.repeat([1, 2], 60),
        class_id=np.repeat([0, 1], 60),
        score=np.repeat([0.9, 0.3], 60),
        source=np.r_[np.where(frame // 10 == 2, Source.INTERPOLATED, 0), np.zeros(60)],
        classes=("cat", "dog"),
    )
    tubelet.save(table, tmp_path / "tracks.csv")
    return tmp_path / "tracks.csv"


def measure_color_fraction(pixels, track_id):
    return (np.abs(pixels - get_track_color(track_id)).max(axis=-1) < 70).mean()


@pytest.mark.parametrize(
    "name",
    [
        "vfr.mp4",
        "one.mp4",
        "odd.mp4",
        "sar.mp4",
        "hlg.mp4",
        "full.mp4",
        "bt709.mp4",
        *(pytest.param(name, marks=pytest.mark.heavy) for name in RARE_VARIANTS),
    ],
)
def test_keeps_frames_times_size_and_colors(get_variant, tmp_path, name):
    source, output = (
        Video(get_variant(name)),
        Video(tubelet.render(get_variant(name), NO_TRACKS, tmp_path / "o.mp4")),
    )
    assert output.read_times() == pytest.approx(source.read_times(), abs=1e-4)
    assert output.pixel_aspect == pytest.approx(source.pixel_aspect)
    assert (output.source.codec, output.source.pixel_format) == ("h264", "yuv420p")
    assert not output.source.color_space.is_hdr
    width, height = source.info.width, source.info.height
    assert (output.info.width, output.info.height) == (width + width % 2, height + height % 2)
    error = read_images(output.path)[:, :height, :width] - read_images(source.path)
    assert np.abs(error).mean() < 4 and np.abs(error.mean(axis=(0, 1, 2))).max() < 2


def test_output_is_display_oriented_and_has_its_index_first(get_variant, tmp_path):
    phone = write_rotated_copy(get_variant("clip.mp4"), tmp_path / "phone.mp4", 90)
    output = tubelet.render(phone, NO_TRACKS, tmp_path / "o.mp4")
    with av.open(output) as container:
        first = next(container.decode(video=0))
    assert (first.width, first.height, first.rotation) == (96, 160, 0)
    assert np.abs(read_images(output) - read_images(phone)).mean() < 4
    assert output.read_bytes().index(b"moov") < output.read_bytes().index(b"mdat")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("clip.mp4", {}, [1]),
        ("late.mp4", {}, [1]),
        ("edit.mp4", {}, [0.6]),
        ("mulaw.mov", {}, [1]),
        pytest.param("vp9.webm", {}, [1], marks=pytest.mark.heavy),
        ("joined.ts", {}, [1, 3.4]),
        ("clip.mp4", {"start": 0.8, "end": "0:02"}, [0.2]),
        ("mulaw.mov", {"start": "20f"}, [0.2]),
        ("joined.ts", {"start": 3}, [0.4]),
        ("clip.mp4", {"end": 0.8}, []),
    ],
)
def test_audio_stays_synchronized(get_variant, tmp_path, name, options, expected):
    output = tubelet.render(get_variant(name), NO_TRACKS, tmp_path / "o.mp4", **options)
    assert find_beep_times(output) == pytest.approx(expected, abs=0.03)


def test_draws_boxes_dashes_labels_and_trails(cli, get_variant, tracks, tmp_path):
    assert cli("render", get_variant("clip.mp4"), tracks, "-o", tmp_path / "o.mp4")[0] == 0
    drawn = read_images(tmp_path / "o.mp4")
    assert measure_color_fraction(drawn[10, 68:70, 20:60], 1) > 0.9
    assert 0.3 < measure_color_fraction(drawn[26, 68:70, 36:76], 1) < 0.7
    assert measure_color_fraction(drawn[50, 50, 58:78], 1) > 0.8
    assert 0.4 < measure_color_fraction(drawn[10, 16:30, 20:44], 1) < 0.95
    assert measure_color_fraction(drawn[10, 88:90, 120:150], 2) > 0.9


def test_labels_of_overlapping_boxes_do_not_overlap(get_variant, tmp_path):
    overlapping = Tubelets(box=[[20, 30, 100, 80], [22, 32, 104, 84]], id=[1, 2], classes=("cat",))
    (drawn,) = read_images(tubelet.render(get_variant("one.mp4"), overlapping, tmp_path / "o.mp4"))
    assert measure_color_fraction(drawn[16:30, 20:44], 1) > 0.4
    assert measure_color_fraction(drawn[34:46, 24:46], 2) > 0.4


@pytest.mark.parametrize(
    "filter_flags", [("--classes", "Cat"), ("--ids", 1), ("--min-score", 0.5), ("--moving",)]
)
def test_filters(cli, get_variant, tracks, tmp_path, filter_flags):
    range_flags = ("--start", "10f", "--end", "11f", "--no-sound")
    cli(
        "render",
        get_variant("clip.mp4"),
        tracks,
        "-o",
        tmp_path / "o.mp4",
        *filter_flags,
        *range_flags,
    )
    (drawn,) = read_images(tmp_path / "o.mp4")
    assert measure_color_fraction(drawn[68:70, 20:60], 1) > 0.9
    assert measure_color_fraction(drawn[88:90, 120:150], 2) < 0.1


def test_extreme_boxes_and_labels_are_rendered(get_variant, tmp_path):
    box = [[-1e12, -5, 1e12, 50], [np.nan] * 4, [500, 0, 600, 9], [159, 95, 170, 99], [9, 9, 5, 5]]
    extreme = Tubelets(box=box, id=[-1, 1, 2, 10**15, 4], classes=("a\nb\0" * 500,))
    assert (
        len(read_images(tubelet.render(get_variant("one.mp4"), extreme, tmp_path / "o.mkv"))) == 1
    )


def test_other_scripts_have_distinct_glyphs(caplog):
    labels = [render_label_image(name, "", 24, (255, 255, 255)) for name in ("кот", "пёс", "γάτ")]
    if "no font" in caplog.text:
        pytest.skip("this computer has no font for Cyrillic and Greek")
    assert len({label.tobytes() for label in labels}) == 3


def test_a_background_painter_blends_an_image(get_variant, tmp_path):
    def paint_background(canvas, frame):
        canvas.blend_image(np.full((40, 60, 3), (0, 0, 255), np.uint8), 0.5, x=-20, y=70)

    (drawn,) = read_images(
        tubelet.render(
            get_variant("one.mp4"),
            NO_TRACKS,
            tmp_path / "o.mp4",
            background_painter=paint_background,
        )
    )
    (expected,) = read_images(get_variant("one.mp4"))
    expected[70:, :40] = (expected[70:, :40] + np.array([0, 0, 255])) // 2
    assert np.abs(drawn - expected)[72:].mean() < 4


def test_decode_errors_are_reported_after_writing_the_rest(cli, get_variant, tracks, tmp_path):
    status, _, errors = cli("render", get_variant("damaged.mp4"), tracks, "-o", tmp_path / "o.mp4")
    assert status == 3 and "3 frames could not be decoded" in errors
    assert Video(tmp_path / "o.mp4").read_times() == pytest.approx(
        Video(get_variant("damaged.mp4")).read_times()
    )


@pytest.mark.parametrize(
    ("output", "extra", "cause"),
    [
        ("o.gif", (), "must end in"),
        ("tracks.csv", (), "replace an input"),
        ("missing/o.mp4", (), "cannot write"),
        ("o.mp4", ("--classes", "cot"), "nearest is 'cat'"),
        ("o.mp4", ("--point", "bottom"), "no effect without"),
        ("o.mp4", ("--scale", 1, "--no-labels"), "no effect with --no-labels"),
        ("o.mp4", ("--ids", "1,7"), "no id 7"),
        ("o.mp4", ("--start", "1:00"), "after the video's last frame"),
    ],
)
def test_invalid_arguments_write_nothing(cli, get_variant, tracks, tmp_path, output, extra, cause):
    status, _, errors = cli(
        "render", get_variant("clip.mp4"), tracks, "-o", tmp_path / output, *extra
    )
    assert status == 1 and cause in errors and errors.count("\n") == 1
    assert list(tmp_path.iterdir()) == [tracks]


def test_tracks_of_another_size_of_video_are_refused(get_variant, tmp_path):
    with pytest.raises(TubeletError, match="1920 x 1080"):
        tubelet.render(
            get_variant("one.mp4"), Tubelets.empty(video=VideoInfo(1920, 1080)), tmp_path / "o.mp4"
        )


def test_draws_shapes_running_counts_and_speeds(get_variant, tracks, tmp_path, monkeypatch):
    texts = []

    def record_label(name, suffix, *args):
        texts.append(f"{name} {' '.join(suffix.split())}")
        return render_label_image(name, suffix, *args)

    monkeypatch.setattr(label_module, "render_label_image", record_label)
    options = {"lines": "gate=60,0,60,96", "zones": "yard=70,40,80,90", "scale": 0.1}
    output = tubelet.render(get_variant("clip.mp4"), tracks, tmp_path / "o.mp4", **options)
    assert texts == [
        "cat 1: 9.0 km/h",  # 25 pixels, or 2.5 m, per second
        "dog 2: 0 km/h",
        "gate: 0 rightwards, 0 leftwards",
        "yard: 0 inside, 0 entered",
        "gate: 1 rightwards, 0 leftwards",
        "yard: 1 inside, 1 entered",
        "yard: 0 inside, 1 entered",
    ]
    red, green, blue = read_images(output)[0, 74:90, 60].mean(axis=0)
    assert min(red, green) > blue + 80


def test_the_heat_map_accumulates(get_variant, tracks, tmp_path):
    options = {"heatmap": True, "trail": 0, "labels": False}
    output = tubelet.render(get_variant("clip.mp4"), tracks, tmp_path / "o.mp4", **options)
    change = np.abs(read_images(output) - read_images(get_variant("clip.mp4"))).mean(axis=-1)
    assert change[0, 45:55, 70:80].mean() < 8 < 25 < change[59, 45:55, 55:65].mean()
    assert change[59, :20].mean() < 8


def test_masks_are_filled_and_the_rest_of_the_box_is_not(get_variant, tmp_path):
    pixels = np.zeros((96, 160), bool)
    pixels[31:79, 21:61] = True
    masked = Tubelets(box=[[20, 30, 120, 80]], mask=[Mask.from_array(pixels)])
    [drawn] = read_images(tubelet.render(get_variant("one.mp4"), masked, tmp_path / "o.mp4"))
    [expected] = read_images(get_variant("one.mp4"))
    expected[pixels] = 0.6 * expected[pixels] + np.multiply(0.4, get_track_color(1))
    assert np.abs(drawn - expected)[36:74, np.r_[26:56, 66:114]].mean() < 6
