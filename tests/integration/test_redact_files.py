"""`redact` end to end, with annotation editors' files and container metadata."""

import json
import re
import stat

import numpy as np
import pytest
from support.synthetic_videos import encode_video
from support.video_variants import read_images, run_ffmpeg, write_cropped_copy

import tubelet
from tubelet import TubeletError, Tubelets

BOX = 100, 40, 130, 80


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    images = np.full((5, 240, 320, 3), 128, np.uint8)
    return encode_video(tmp_path_factory.mktemp("redact") / "video.mp4", images)


def redact_first_frame(video, tracks, tmp_path, **options):
    """A mask of the first frame's redacted pixels."""
    output = tmp_path / "output.mp4"
    tubelet.redact(video, output, tracks=tracks, detect=False, style="fill", margin=0, **options)
    return read_images(output)[0].max(axis=2) < 25


def write_cvat(path, tag, attributes, is_tracked):
    shape = f'<{tag} label="face" frame="0" keyframe="1" outside="0" occluded="1" {attributes}/>'
    path.write_text(
        '<annotations><version>1.1</version>'
        + (f'<track id="0" label="face">{shape}</track>' if is_tracked else "")
        + ("" if is_tracked else f'<image id="0" name="frame_000000">{shape}</image>')
        + "</annotations>"
    )  # fmt: skip
    return path


@pytest.mark.parametrize("is_tracked", [True, False])
@pytest.mark.parametrize(
    ("tag", "attributes"),
    [
        ("box", 'xtl="100" ytl="40" xbr="130" ybr="80"'),
        ("ellipse", 'cx="115" cy="60" rx="15" ry="20"'),
        ("polygon", 'points="100,40;130,50;110,80"'),
        ("mask", 'rle="0, 1200" left="100" top="40" width="30" height="40"'),
    ],
)
def test_every_cvat_shape_is_redacted(video, tmp_path, tag, attributes, is_tracked):
    tracks = write_cvat(tmp_path / "tracks.xml", tag, attributes, is_tracked)
    mask = redact_first_frame(video, tracks, tmp_path)
    assert mask[40:80, 100:130].all() and not mask[:, 140:].any()


@pytest.mark.parametrize("tag", ["polyline", "points"])
def test_other_cvat_shapes_are_refused(video, tmp_path, tag):
    tracks = write_cvat(tmp_path / "tracks.xml", tag, 'points="100,40;130,80"', is_tracked=True)
    with pytest.raises(TubeletError, match=tag):
        redact_first_frame(video, tracks, tmp_path)
    assert not (tmp_path / "output.mp4").exists()


def test_a_label_studio_box_of_negative_height_is_redacted(video, tmp_path):
    keyframe = {"frame": 1, "time": 0.04, "x": 50, "y": 75, "width": 10, "height": -25}
    value = {"sequence": [keyframe | {"enabled": True}], "framesCount": 5, "duration": 0.2}
    result = {"id": "a", "type": "videorectangle", "value": value | {"labels": ["face"]}}
    task = {"data": {"video": "video.mp4"}, "annotations": [{"result": [result]}]}
    (tmp_path / "tracks.json").write_text(json.dumps([task]))
    assert redact_first_frame(video, tmp_path / "tracks.json", tmp_path)[120:180, 160:192].all()


def test_keep_names_the_same_track_after_cvat_renumbers_ids(video, tmp_path):
    path = tmp_path / "tracks.xml"
    tracks = Tubelets(box=[BOX, (200, 40, 230, 80)], id=[1, 2])
    tubelet.save(tracks, path)
    new_ids = iter([2, 3])
    path.write_text(
        re.sub(r'<track id="\d+"', lambda _: f'<track id="{next(new_ids)}"', path.read_text())
    )
    mask = redact_first_frame(video, path, tmp_path, keep=[2])
    assert mask[40:80, 100:130].all() and not mask[40:80, 200:230].any()


def test_a_replaced_output_keeps_its_mode(video, tmp_path):
    (tmp_path / "output.mp4").touch(0o600)
    assert redact_first_frame(video, Tubelets(box=[BOX]), tmp_path).any()
    assert stat.S_IMODE((tmp_path / "output.mp4").stat().st_mode) == 0o600


def test_pixels_that_the_container_crops_away_are_not_written(video, tmp_path):
    run_ffmpeg("-i", video, "-c", "copy", tmp_path / "remuxed.mp4")
    cropped = write_cropped_copy(tmp_path / "remuxed.mp4", tmp_path / "cropped.mp4", (160, 120))
    mask = redact_first_frame(cropped, Tubelets(box=[BOX]), tmp_path)
    assert mask.shape == (120, 160) and mask[40:80, 100:130].all()
