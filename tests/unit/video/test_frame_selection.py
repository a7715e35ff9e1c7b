import random

import pytest
from support import video_variants
from support.video_variants import snapshot_frames

from tubelet.video import decoder, file
from tubelet.video.reader import Video

get_variant = video_variants.get_variant


@pytest.mark.parametrize(
    "name",
    [
        "clip.mp4", "edit.mp4", "vfr.mp4", "open-gop.ts", "hevc.mp4", "hevc-layers.mp4",
        "damaged.mp4", "raw.h264", "mpeg2.mpg",
    ],
)  # fmt: skip
def test_selected_frames_equal_those_of_a_full_read(get_variant, name):
    expected, rng = snapshot_frames(Video(get_variant(name)).iterate_frames()), random.Random(0)
    for start, stop, count in [(0, None, 6), (0, None, 30), (35, None, 20), (5, 42, 9), (7, 7, 60)]:
        selected = set(rng.sample(range(60), count))
        frames = Video(get_variant(name)).iterate_frames(start, stop, selected.__contains__)
        assert snapshot_frames(frames) == [
            row for row in expected[start:stop] if row[0] in selected
        ]


@pytest.mark.parametrize("name", ["clip.mp4", "hevc.mp4"])
def test_unselected_non_reference_frames_are_not_decoded(get_variant, monkeypatch, name):
    video, decoded = Video(get_variant(name)), []

    class CountingPass(decoder.DecoderPass):
        def __iter__(self):
            return (decoded.append(raw.pts) or raw for raw in super().__iter__())

    monkeypatch.setattr(file, "DecoderPass", CountingPass)
    frames = video.iterate_frames(select=lambda index: index % 12 == 0)
    assert [frame.index for frame in frames] == [0, 12, 24, 36, 48]
    assert len(decoded) < 50 and video.info.frame_count == 60 and not video.decode_errors


def test_a_selective_read_reports_corruption_and_truncation(get_variant, tmp_path):
    content = get_variant("fast.mp4").read_bytes()
    (tmp_path / "truncated.mp4").write_bytes(content[: len(content) * 2 // 3])
    for path in (get_variant("damaged.mp4"), tmp_path / "truncated.mp4"):
        selective, full = Video(path), Video(path)
        list(selective.iterate_frames(select=lambda index: index % 5 == 0))
        list(full.iterate_frames())
        assert full.decode_errors and selective.decode_errors
        assert selective.info.frame_count == full.info.frame_count


def test_seek_points(get_variant):
    assert Video(get_variant("clip.mp4")).list_seek_points() == [0, 20, 40]
    assert Video(get_variant("raw.h264")).list_seek_points() == [0]
