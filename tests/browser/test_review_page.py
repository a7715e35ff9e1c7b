import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.browser import HEIGHT, WIDTH, ReviewTab, chromium, indexed_video, tab  # noqa: F401
from support.video_variants import VARIANT_ARGUMENTS, read_images, run_ffmpeg, write_rotated_copy

import tubelet
from tubelet import Mask, Source, Tubelets
from tubelet.video.reader import Video
from tubelet.visualization.palette import get_track_color

# ruff: noqa: F811


def make_track(id_, frames, x, label="person", **columns):
    """A box of 20 x 30 whose left side is at `x`."""
    frame = np.array(frames)
    left = np.broadcast_to(x, frame.shape)
    box = np.column_stack([left, 0 * left + 55, left + 20, 0 * left + 85])
    ids = np.full(len(frame), id_)
    return Tubelets(box=box, frame=frame, time=frame / 25, id=ids, classes=(label,), **columns)


def make_scene(*extra_tracks):
    """Track 1 reappears as 2, and 3 stands beside them."""
    parts = [
        make_track(1, range(20), 30),
        make_track(2, range(24, 60), 32),
        make_track(3, range(60), 100, "dog"),
    ]
    return Tubelets.concatenate([*parts, *extra_tracks])


def get_frame_ranges(tracks):
    return {id_: (track.frame[0], track.frame[-1], len(track)) for id_, track in tracks.by_track()}


def write_variant(indexed_video, name, directory):
    path = directory / name
    if name == "edit.mp4":
        run_ffmpeg("-ss", 0.4, "-i", indexed_video, "-c", "copy", path)
    elif name in ("turned.mp4", "mirrored.mp4"):
        write_rotated_copy(indexed_video, path, 90, mirror=name == "mirrored.mp4")
    elif name == "ntsc.mp4":
        run_ffmpeg("-r", "60000/1001", "-i", indexed_video, "-an", "-fps_mode", "passthrough", path)
    else:
        run_ffmpeg("-i", indexed_video, *shlex.split(VARIANT_ARGUMENTS[name]), path)
    return path


RARE_VARIANTS = (
    "mjpeg.avi", "turned.mp4", "late.mp4", "edit.mp4", "mirrored.mp4", "ntsc.mp4", "fragments.mp4",
    "odd.mp4", "sar.mp4",
)  # fmt: skip


@pytest.mark.parametrize(
    "name", ["vfr.mp4", *(pytest.param(name, marks=pytest.mark.heavy) for name in RARE_VARIANTS)]
)
def test_the_screen_shows_each_frame_with_its_own_box(tab, indexed_video, tmp_path, name):
    video = write_variant(indexed_video, name, tmp_path)
    frames = read_images(video)
    count, height, width = frames.shape[:3]
    boxes = make_track(1, range(count), 4 + 12 * (np.arange(count) % 5))
    tab.open_review(video, boxes.replace(time=None))
    moves = [("End", count - 1), ("ArrowLeft", count - 2), ("Home", 0), ("ArrowRight", 1), ("", 39)]
    for key, frame in moves:
        tab.press_keys(key) if key else tab.seek_to(frame)
        tab.wait_for_frame(frame)
        screen = tab.take_screenshot((width, height))
        assert np.abs(frames - screen).mean(axis=(1, 2, 3)).argmin() == frame
        row = screen[70] - screen[70].mean(axis=1, keepdims=True)
        tinted = row @ np.subtract(get_track_color(1), np.mean(get_track_color(1)))
        sides = np.flatnonzero(tinted > tinted.max() / 4)[[0, -1]]
        assert sides == pytest.approx(boxes.box[frame, ::2], abs=2)


WATCH_PLAYBACK = """() => new Promise((resolve) => {
  const [image, samples] = [document.querySelector("#image"), []];
  new MutationObserver(() => {
    const row = image.getContext("2d").getImageData(0, 20, 160, 1).data;
    const bits = [0, 1, 2, 3, 4, 5, 6, 7].map((bit) => (row[4 * (20 * bit + 10)] > 128) << bit);
    samples.push([Number(image.dataset.frame), bits.reduce((a, b) => a + b)]);
  }).observe(image, { attributeFilter: ["data-frame"] });
  document.querySelector("video").addEventListener("ended", () => resolve(samples));
  document.querySelector("#play").click();
})"""


def test_a_moved_video_can_be_selected_and_plays_in_sync(tab, indexed_video, tmp_path):
    video = write_variant(indexed_video, "vfr.mp4", tmp_path)
    page = tubelet.review(video, make_track(1, range(9), 9), tmp_path / "review.html")
    moved = video.rename(tmp_path / "moved.mp4")
    tab.page.goto(page.as_uri())
    tab.page.wait_for_selector("#missing")
    content = moved.read_bytes()
    (tmp_path / "other.mp4").write_bytes(content[:-1000][::-1] + content[-1000:])
    tab.page.set_input_files("#missing input", tmp_path / "other.mp4")
    tab.page.wait_for_selector("#missing:has-text('This is another video')")
    tab.page.set_input_files("#missing input", moved)
    tab.wait_for_frame(0)
    reported, displayed = np.transpose(tab.page.evaluate(WATCH_PLAYBACK))
    source_indices = np.array([*range(40), 40, 45, 50, 55])
    assert len(set(reported)) > 5
    # On a busy machine the video can advance between a frame's callback and its drawing.
    assert np.mean(displayed == source_indices[reported]) > 0.7
    assert (displayed >= source_indices[reported]).all()


def test_saving_unedited_tracks_gives_the_same_file(tab, indexed_video, tmp_path):
    random = np.random.default_rng(0)
    labels = ("=1+1", "'=x", 'a "b", c', "two\nlines", "-", "ёж 🦔")
    tracks = Tubelets(
        box=random.uniform(-50, 50, (300, 4)) + np.array([0, 0, 8000, 4000]),
        frame=np.tile(np.arange(60), 5),
        time=np.tile(np.arange(60), 5) / 25,
        id=np.repeat([0, 7, 12, 2**40, -5], 60),
        score=random.uniform(0.1, 1, 300),
        link=random.uniform(0.1, 1, 300),
        source=random.integers(len(Source), size=300),
        class_id=random.integers(len(labels), size=300),
        classes=labels,
    )[random.random(300) < 0.8]
    tubelet.save(tracks, tmp_path / "in.csv")
    tab.open_review(indexed_video, tmp_path / "in.csv")
    assert tab.save_file().read_bytes() == (tmp_path / "in.csv").read_bytes()


def test_a_fragmented_track_is_merged_with_three_keys(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    assert "person 1 ends, and person 2 starts" in tab.page.inner_text("#issues .item >> nth=0")
    tab.press_keys("n")
    tab.wait_for_frame(24)
    tab.page.wait_for_selector("#issues .thumbnail[aria-busy=false]")
    tab.press_keys("m", "f")
    assert tab.page.locator("#issues .item.closed").count() == 1
    merged = tab.save_tracks()
    assert get_frame_ranges(merged) == {1: (0, 59, 60), 3: (0, 59, 60)}
    filled = merged[merged.source == Source.INTERPOLATED]
    assert filled.box[:, 0].tolist() == [30.4, 30.8, 31.2, 31.6]


def test_edits_can_be_undone_and_survive_a_reload(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    untouched = tab.save_file().read_text()
    tab.seek_to(30)
    tab.click_at(40, 70)
    tab.click_at(110, 70, modifier="Shift")
    tab.press_keys("x")
    tab.seek_to(50)
    tab.click_at(110, 70)
    tab.press_keys("s", "l")
    tab.page.keyboard.type("=cat, ms")
    tab.press_keys("Enter", "Shift+Delete")
    tab.seek_to(5)
    tab.click_at(40, 70)
    tab.press_keys("Delete")
    tab.reload_page()

    edited = tab.save_tracks()
    assert get_frame_ranges(edited) == {2: (24, 49, 26), 3: (0, 59, 60), 4: (51, 59, 9)}
    assert edited[edited.id == 3].box[29:31, 0].tolist() == [100, 32]
    assert {id_: set(track.label) for id_, track in edited.by_track()} == {
        2: {"person"},
        3: {"dog"},
        4: {"=cat, ms"},
    }
    tab.press_keys(*["Control+z"] * 6)
    assert tab.save_file().read_text() == untouched
    tab.press_keys(*["Control+Shift+z"] * 5)
    assert get_frame_ranges(tab.save_tracks()) == get_frame_ranges(edited)


def test_boxes_are_moved_resized_and_drawn(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    tab.drag_between((40, 70), (50, 65))  # selects the box too
    tab.seek_to(1)
    tab.drag_between((50, 85), (60, 90))
    tab.seek_to(22)
    tab.drag_between((5, 5), (25, 35), modifier="Shift")
    tab.drag_between((150, 40), (130, 10))
    path = tab.save_file()
    tracks = tubelet.load(path)
    drawn = tracks[tracks.source == Source.DRAWN]
    assert list(zip(drawn.frame, drawn.id, strict=True)) == [(0, 1), (1, 1), (22, 1), (22, 4)]
    expected = [(40, 50, 60, 80), (30, 55, 60, 90), (5, 5, 25, 35), (130, 10, 150, 40)]
    assert drawn.box == pytest.approx(np.array(expected), abs=0.6)
    assert shlex.split(tab.page.inner_text("#follow-command")) == [
        *("tubelet", "follow", str(indexed_video), "--tracks", path.name),
        *("-o", f"{path.stem}-followed.csv"),
    ]


def test_edit_save_follow_and_rebuild(tab, indexed_video, cli, monkeypatch, tmp_path):
    tab.open_review(indexed_video, make_scene(make_track(4, range(20, 36), 65, "cat")))
    assert tab.get_status() == "No edits"
    tab.press_keys("n")
    tab.wait_for_frame(24)
    tab.press_keys("m", "n")  # merges 1 and 2
    tab.page.dblclick("[data-command=accept]")  # accepts only the start of 4
    remaining_issues = ["cat 4 disappears away from the frame's edges"]
    assert tab.list_open_issues() == remaining_issues
    tab.seek_to(50)
    tab.click_at(110, 70)
    tab.press_keys("s")  # splits 3
    tab.seek_to(45)
    tab.click_at(110, 70)
    tab.press_keys("l")
    tab.page.keyboard.type("cat")
    tab.press_keys("Enter", "Shift+Delete")
    tab.seek_to(35)
    tab.click_at(110, 70)
    tab.drag_between((110, 70), (115, 70))
    assert tab.get_status() == "6 edits, not saved"
    saved_path = tab.save_file()
    assert tab.get_status() == "6 edits, saved"
    saved = tubelet.load(saved_path)
    expected_ranges = {1: (0, 59, 56), 3: (0, 49, 49), 4: (20, 35, 16), 5: (50, 59, 10)}
    assert get_frame_ranges(saved) == expected_ranges

    _, *arguments = shlex.split(tab.page.inner_text("#follow-command"))
    monkeypatch.chdir(tmp_path)
    assert cli(*arguments)[0] == 0
    result = tubelet.load(arguments[-1])
    for name in "frame", "time", "id", "label", "score", "source", "link":
        np.testing.assert_array_equal(getattr(result, name), getattr(saved, name))
    changed = result[(result.box != saved.box).any(axis=1)]
    assert set(changed.id) == {3}
    assert changed.frame.tolist() == [*range(10, 35), *range(36, 45)]
    assert changed[abs(changed.frame - 35) == 1].box[:, 0] == pytest.approx(105, abs=0.6)

    tab.page.evaluate("localStorage.clear()")  # as on another computer
    for path in (saved_path, arguments[-1]):
        tab.open_review(indexed_video, path)
        assert tab.list_open_issues() == remaining_issues


def test_saving_keeps_the_irregular_times_of_an_image_sequence(tab, indexed_video, tmp_path):
    (tmp_path / "images").mkdir()
    run_ffmpeg("-i", indexed_video, "-frames:v", 4, tmp_path / "images/%d.jpg")
    tab.open_review(
        tmp_path / "images", make_track(1, range(4), 30).replace(time=[0, 0.1, 0.7, 0.9])
    )
    assert tab.save_tracks().time.tolist() == [0, 0.1, 0.7, 0.9]


@pytest.mark.heavy
def test_two_tabs_share_their_edits_and_other_tracks_do_not(tab, indexed_video, tmp_path):
    tab.open_review(indexed_video, make_scene())
    second = ReviewTab(tab.page.context.new_page(), tmp_path)
    second.open_page(tmp_path / "review.html")
    second.click_at(110, 70)
    second.press_keys("Delete")
    tab.page.wait_for_selector("#status:has-text('1 edit')")
    second.page.close()
    tab.click_at(40, 70)
    tab.press_keys("Delete")
    assert list(get_frame_ranges(tab.save_tracks())) == [2]
    tab.open_review(indexed_video, make_scene()[1:])
    assert list(get_frame_ranges(tab.save_tracks())) == [1, 2, 3]


def test_labels_and_file_names_stay_text(tab, indexed_video, tmp_path):
    label = "</script><img src=x onerror=alert(1)><!--$about{a}"
    video = shutil.copy(indexed_video, tmp_path / "a:<img src=x> #1? 100%25 '$(id)' ёж.mp4")
    tracks = tmp_path / "-<img src=x>;`id`.csv"
    tubelet.save(make_track(1, range(20, 30), 70, label), tracks)
    tab.open_review(video, tracks)
    tab.press_keys("n")
    assert tab.page.input_value("#label") == label
    assert label in tab.page.inner_text("#issues .item >> nth=0")
    assert tab.page.text_content(".names") == f"{video.name} {tracks.name}"
    tab.drag_between((5, 5), (25, 35))
    path = tab.save_file()
    assert set(tubelet.load(path).label) == {label}
    assert tab.page.locator("img").count() == 0
    arguments = ["tubelet", "follow", str(video), "--tracks", path.name]
    assert tab.page.inner_text("#follow-command").startswith(shlex.join(arguments))
    assert not path.name.startswith("-")


@pytest.mark.heavy
def test_an_hour_with_5000_tracks(tab, indexed_video, tmp_path):
    silent, video = tmp_path / "silent.mp4", tmp_path / "hour.mp4"
    run_ffmpeg("-i", indexed_video, "-an", "-bf", 0, silent)
    run_ffmpeg("-stream_loop", 1499, "-i", silent, "-c", "copy", video)
    tracks = Tubelets.concatenate(
        [make_track(k, range(17 * k, 17 * k + 200), k % 140) for k in range(1, 5001)]
    )
    tab.open_review(video, tracks)
    tab.seek_to(85_123)
    first = np.array([frame.to_rgb() for frame in Video(silent).iterate_frames()], int)[:, :40]
    screen = tab.take_screenshot((WIDTH, HEIGHT))[:40]
    assert np.abs(first - screen).mean(axis=(1, 2, 3)).argmin() == 85_123 % 60
    tab.press_keys("ArrowUp", "Delete")
    assert tab.page.locator("*").count() < 1000
    assert np.array_equal(tab.save_tracks().box, tracks[tracks.id < 5000].sorted().box)


def test_edits_stored_by_release_0_1_0_are_restored(tab, indexed_video):
    directory = Path(__file__).parents[1] / "data/release_0_1_0"
    cats = make_track(4, range(20, 36), 65, "cat"), make_track(5, range(5), 130, "cat")
    tab.open_review(indexed_video, make_scene(*cats))
    entries = json.loads((directory / "review_storage.json").read_text())
    tab.page.evaluate("(entries) => { Object.assign(localStorage, entries); }", entries)
    tab.reload_page()
    assert tab.list_open_issues() == ["cat 4 disappears away from the frame's edges"]
    lines = [line.rpartition(",")[0] for line in tab.save_file().read_text().splitlines()]
    assert lines == (directory / "review_saved.csv").read_text().splitlines()  # but `reviewed`
    tab.press_keys("Escape", "Control+Shift+z")
    assert tab.page.inner_text("#toast") == "Redone: Deleted track 3"


def test_an_entry_closes_when_its_cause_is_gone_and_only_then(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    issues = tab.list_open_issues()
    tab.press_keys("n")
    tab.wait_for_frame(24)
    tab.page.select_option("#label-menu", "dog")
    tab.drag_between((42, 70), (46, 70))
    tab.press_keys("Shift+Delete")
    assert tab.list_open_issues() == issues
    tab.press_keys("Delete")
    assert tab.list_open_issues() == []
    tab.press_keys("Control+z")
    assert tab.list_open_issues() == issues

    tab.page.click("[data-panel=tracks]")
    tab.page.click("#tracks .item:has-text('person 2')")
    tab.click_button("merge")
    tab.page.click("#tracks .item:has-text('dog 1')")
    assert tab.list_open_issues() == []
    merged = tab.save_tracks()
    assert (set(merged.id), set(merged.label)) == ({1, 3}, {"dog"})


def make_issue(kind):
    """Tracks whose only issue is of `kind`, around frame 30."""
    frames = np.arange(60)
    match kind:
        case "link":
            return [make_track(1, frames, 30, link=np.where(frames == 30, 0.3, 1))]
        case "gap":
            return [make_track(1, np.r_[0:5, 30:60], 30)]
        case "class":
            return [make_track(1, range(30), 30), make_track(1, range(30, 60), 30, "dog")]
        case "swap":
            return [make_track(1, frames, frames), make_track(2, frames, 60 - frames)]
        case "duplicate":
            return [make_track(1, frames, 30), make_track(2, frames, 31, "dog")]
        case "start":
            return [make_track(1, range(30, 60), 30)]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "other_edit", "fix"),
    [
        ("link", "l x Enter", "s"),
        ("gap", "ArrowRight s", "f"),
        ("gap", "Shift+Delete", "s"),
        ("class", "Shift+Delete", "l x Enter"),
        ("swap", "Shift+Delete", "x"),
        ("swap", "End s", "s"),
        ("duplicate", "l d o g Enter", "m"),
        ("start", "ArrowRight s", "Delete"),
    ],
)
def test_each_kind_of_entry_closes_and_stays_closed(tab, indexed_video, kind, other_edit, fix):
    tab.open_review(indexed_video, Tubelets.concatenate(make_issue(kind)))
    [issue] = tab.list_open_issues()
    tab.press_keys("n", *other_edit.split())
    assert tab.list_open_issues() == [issue]
    tab.press_keys("Control+z", "n", *fix.split())
    assert tab.list_open_issues() == []
    tab.open_review(indexed_video, tab.save_file())
    assert tab.list_open_issues() == []


@pytest.mark.heavy
def test_every_edit_can_be_made_with_the_mouse_alone(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    tab.page.dblclick("#issues .item")
    assert tab.list_open_issues() == []
    tab.wait_for_frame(24)
    tab.click_at(110, 70)
    tab.click_button("swap")
    tab.click_at(40, 70)
    tab.click_button("split")
    tab.click_button("forward")
    tab.wait_for_frame(25)
    tab.click_button("removeBox")
    tab.click_button("fill")
    tab.click_button("drawBox")
    tab.drag_between((35, 60), (60, 90))
    tab.click_button("addObject")
    tab.drag_between((105, 60), (115, 80))  # inside another box
    tab.click_button("undo")
    tab.click_button("redo")
    tab.click_at(102, 57)
    tab.click_button("remove")
    tracks = tubelet.load(tab.save_file("saveTracks"))
    expected_ranges = {1: (0, 19, 20), 3: (0, 23, 24), 4: (24, 59, 36), 5: (25, 25, 1)}
    assert get_frame_ranges(tracks) == expected_ranges
    expected_boxes = np.array([(35, 60, 60, 90), (105, 60, 115, 80)])
    assert tracks[tracks.source == Source.DRAWN].box == pytest.approx(expected_boxes, abs=0.6)


def test_a_typed_label_is_never_lost(tab, indexed_video):
    tab.open_review(indexed_video, make_scene())
    tab.page.click("[data-panel=tracks]")
    for name, label in (("dog 3", "fox"), ("person 2", "child")):  # the click ends the typing
        tab.page.click(f"#tracks .item:has-text('{name}')")
        tab.page.click("#label")
        tab.page.keyboard.type(label)
    tab.reload_page()
    tab.press_keys("n", "m")  # 1 is the earlier track, but the label of 2 was typed
    assert {(id_, *set(track.label)) for id_, track in tab.save_tracks().by_track()} == {
        (1, "child"),
        (3, "fox"),
    }


def test_drawn_lines_and_zones_are_read_by_summary(tab, indexed_video):
    tracks = make_track(1, range(60), 2 * np.arange(60))
    tab.open_review(indexed_video, tracks)
    tab.page.click("[data-panel=geometry]")
    tab.click_button("addLine")
    tab.drag_between((80, 20), (80, 90))
    tab.drag_between((80, 20), (70, 30))  # moves a vertex
    tab.page.fill(".shape input", 'gate "A"')
    tab.click_button("addZone")
    tab.drag_between((2, 50), (30, 90))
    tab.click_button("addZone")
    for vertex in [(110, 40), (150, 70), (110, 90), (110, 40)]:
        tab.click_at(*vertex)
    tab.page.click(".shape button")
    tab.click_button("undo")
    tab.open_review(indexed_video, tracks[1:])  # the shapes outlast a rebuild
    assert tab.get_status() == "No edits · lines and zones, not saved"
    tab.page.click("[data-panel=geometry]")
    path = tab.save_file("saveGeometry")

    [line] = json.loads(path.read_text())["lines"].values()
    assert np.ravel(line) == pytest.approx([70, 30, 80, 90], abs=0.6)
    result = tubelet.summary(tracks, indexed_video, geometry=path)
    assert result.tracks['gate "A" rightwards'] == [1]
    turns = [(row["origin"], row["destination"]) for row in result.turns if row["tracks"]]
    assert turns == [("zone 1", "zone 2")]
    tab.page.evaluate("localStorage.clear()")
    tab.open_review(indexed_video, tracks, geometry=path)
    assert tab.page.text_content("#shape-count") == "3"


@pytest.mark.heavy
@pytest.mark.parametrize(
    "script",
    [
        """for (let size = 1 << 23, key = 0; size; ) {
            try { localStorage.setItem(key++, "x".repeat(size)); } catch { size >>= 1; }
        }""",
        """Storage.prototype.getItem = Storage.prototype.setItem = () => {
            throw new DOMException("denied", "SecurityError");
        };""",
    ],
    ids=["full", "disabled"],
)
def test_without_storage_the_header_warns_until_the_edits_are_saved(
    tab, indexed_video, tmp_path, script
):
    tab.page.add_init_script(f"if (location.href.includes('/{tmp_path.name}/')) {{ {script} }}")
    tab.open_review(indexed_video, Tubelets.empty())
    tab.drag_between((10, 10), (50, 50))
    assert "save before you leave" in tab.get_status()
    assert tab.save_tracks().label.tolist() == ["object"]
    assert tab.get_status() == "1 edit, saved"


@pytest.mark.heavy
def test_a_replaced_video_is_refused(tab, indexed_video, tmp_path):
    video = shutil.copy(indexed_video, tmp_path / "clip.mp4")
    page = tubelet.review(video, make_scene(), tmp_path / "review.html")
    video.unlink()
    run_ffmpeg("-i", indexed_video, "-t", 1, "-c", "copy", video)
    tab.page.goto(page.as_uri())
    tab.page.wait_for_selector("#missing:has-text('This is another video')")
    assert tab.page.get_attribute("#image", "data-frame") is None


def test_masks_are_drawn(tab, indexed_video):
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    pixels = (np.hypot(x - 60, y - 45) < 30) | ((x >= 110) & (x < 120))  # runs that span columns
    tab.open_review(indexed_video, Tubelets(box=[[0, 0, 160, 96]], mask=[Mask.from_array(pixels)]))
    is_tinted = np.ptp(tab.take_screenshot((WIDTH, HEIGHT)), axis=-1) > 28
    assert (is_tinted != pixels)[10:-4, 4:-4].mean() < 0.02
