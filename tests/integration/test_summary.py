import csv
import json
import shutil
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.samples import BIKES

import tubelet
from tubelet import Source, TubeletError, Tubelets, VideoInfo
from tubelet.analytics.plots import plot_tracks

GATE = (100, 0, 100, 200)


def make_track(id_, points, start=0, label="person", side=20, **columns):
    """A track whose center is at each of the points in turn, at 10 frames a second."""
    points = np.array([(x, 50) if np.isscalar(x) else x for x in points], float)
    frame = start + np.arange(len(points))
    box = np.hstack([points - side / 2, points + side / 2])
    ids = np.full(len(box), id_)
    return Tubelets(box=box, frame=frame, time=frame / 10, id=ids, classes=(label,), **columns)


def make_street():
    return Tubelets.concatenate([
        make_track(1, range(5, 206, 10)),
        make_track(2, range(195, -6, -10), start=10),
        make_track(3, [(30, 30), (60, 70)], start=25, label="dog"),
    ])  # fmt: skip


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def list_directions(track, line=GATE, **options):
    return tubelet.summary(track, lines=[line], **options).crossings["direction"]


def test_counts_by_class():
    assert list(tubelet.summary(make_street()).classes) == [
        {"label": "dog", "tracks": 1, "most_at_once": 1, "first_s": 2.5, "last_s": 2.6,
         "mean_duration_s": pytest.approx(0.1)},
        {"label": "person", "tracks": 2, "most_at_once": 2, "first_s": 0, "last_s": 3,
         "mean_duration_s": 2},
    ]  # fmt: skip


def test_counts_by_interval_include_the_empty_ones():
    table = tubelet.summary(make_street(), interval=1, lines={"gate": GATE}).intervals
    assert table["label"] == ["dog", "person"] * 4
    assert table["start_s"][::2] == [0, 1, 2, 3]
    assert table["new"] == [0, 1, 0, 1, 1, 0, 0, 0]
    assert table["present"] == table["most_at_once"] == [0, 1, 0, 2, 1, 2, 0, 1]
    assert table["gate rightwards"] == [0, 1, 0, 0, 0, 0, 0, 0]
    assert table["gate leftwards"] == [0, 0, 0, 1, 0, 0, 0, 0]


def test_distance_and_speed_in_pixels_and_by_scale():
    pixels = tubelet.summary(make_street()).tracks
    assert pixels["distance_px"] == [200, 200, 50]
    assert pixels["speed_px_s"] == pytest.approx([100, 100, 500])
    assert tubelet.summary(make_street(), scale=0.02).tracks["speed_m_s"] == pytest.approx(
        [2, 2, 10]
    )


def test_jitter_adds_no_distance_but_reversals_do():
    standing = make_track(1, np.random.default_rng(0).normal(50, 0.5, (1000, 2)))
    pacing = make_track(2, [*range(0, 200, 5), *range(200, 0, -5)] * 2 + [0])
    distances = tubelet.summary(Tubelets.concatenate([standing, pacing])).tracks["distance_px"]
    assert distances == [0, 800 - 3 * 5]  # smoothing shortens each reversal by one step


@pytest.mark.parametrize("origin", [(0, 0), (500_000, 6_200_000)])
def test_ground_points_undo_perspective(origin):
    def project(x, y):
        return 320 + 400 * x / (y + 4), 100 + 1000 / (y + 4)

    corners = [(-2, 0), (2, 0), (2, 10), (-2, 10)]
    ground = [(*project(*corner), *np.add(corner, origin)) for corner in corners]
    feet = np.array([project(0.3 * k, 0.4 * k) for k in range(21)])
    [row] = tubelet.summary(make_track(1, feet - (0, 10)), ground=ground).tracks
    assert (row["distance_m"], row["speed_m_s"]) == pytest.approx((10, 5))


def test_no_distance_above_the_horizon(caplog):
    ground = "0,200=0,0 200,200=4,0 150,100=4,10 50,100=0,10"
    assert tubelet.summary(make_track(1, [(100, 150), (100, -50)]), ground=ground).tracks[
        "distance_m"
    ] == [None]
    assert "horizon" in caplog.text


def test_a_crossing_has_an_interpolated_time_and_a_screen_direction():
    [event] = tubelet.summary(make_track(7, [80, 90, 130]), lines="gate=100,200,100,0").crossings
    assert event == {"time_s": pytest.approx(0.125), "frame": 2, "line": "gate",
                     "direction": "rightwards", "id": 7, "label": "person"}  # fmt: skip
    assert list_directions(make_track(1, [(50, 90), (50, 10), (50, 90)]), (0, 50, 99, 60)) == [
        "upwards",
        "downwards",
    ]


@pytest.mark.parametrize(
    ("xs", "expected"),
    [
        ([80, 99, 101, 99, 101, 120], ["rightwards"]),
        ([80, 99, 101, 99, 80], []),
        ([99, 101, 99, 101], []),
        ([80, 100, 120, 100, 80], ["rightwards", "leftwards"]),
        ([101, 99, 80], ["leftwards"]),
        ([(80, 250), (120, 250)], []),
        ([(80, 250), (120, 250), (120, 50), (80, 50)], ["leftwards"]),
    ],
)
def test_hysteresis_and_passes_beyond_the_endpoints_are_not_crossings(xs, expected):
    assert list_directions(make_track(1, xs)) == expected


@given(st.lists(st.lists(st.integers(85, 115), min_size=1, max_size=12), min_size=1, max_size=4))
def test_crossings_of_each_track_add_up_to_its_change_of_side(routes):
    tracks = Tubelets.concatenate([make_track(k, xs) for k, xs in enumerate(routes)])
    table = tubelet.summary(tracks, lines={"a": GATE}).tracks
    for xs, row in zip(routes, table, strict=True):
        leaves_the_line = any(abs(x - 100) > 3 for x in xs)
        change = (xs[-1] > 100) - (xs[0] > 100)
        assert row["a rightwards"] - row["a leftwards"] == change * leaves_the_line


def test_time_in_a_zone():
    notched = "u=0,0,200,0,200,100,150,100,150,40,50,40,50,100,0,100"
    result = tubelet.summary(make_street(), zones=["box=50,0,100,60", notched])
    assert result.tracks["seconds in box"] == pytest.approx([0.5, 0.5, 0])
    assert result.tracks["seconds in u"] == pytest.approx([0.95, 0.95, 0.05])
    assert result.zones["tracks"] == [0, 2, 1, 2]
    assert result.zones["mean_s"][:2] == [None, pytest.approx(0.5)]


def test_time_outside_the_frame_is_not_dwell_time():
    source = np.full(61, Source.DETECTED)
    source[11:50] = Source.OUTSIDE
    result = tubelet.summary(make_track(1, [50] * 61, source=source), zones=(0, 0, 99, 99))
    assert result.zones["total_s"] == pytest.approx([2])


def test_prints_saves_and_plots(cli, tmp_path):
    tubelet.save(make_street().replace(time=None), tmp_path / "a.csv")
    geometry_flags = (
        "--line",
        "gate=15.625%,0,15.625%,100%",
        "--zone",
        "0,0,90,90",
        "--video",
        BIKES,
    )
    status, out, _ = cli("summary", tmp_path / "a.csv", *geometry_flags, "-o", tmp_path / "all")
    assert status == 0
    assert "gate rightwards person 1" in [" ".join(line.split()) for line in out.splitlines()]
    assert read_csv(tmp_path / "all/summary-tracks.csv")[2]["distance_px"] == "50"
    assert read_csv(tmp_path / "all/summary-videos.csv")[0]["duration_s"] == "10"
    left = np.asarray(Image.open(tmp_path / "all/summary.png").convert("L"))[:, :800]
    assert (left < 200).mean() > 0.3  # the frame behind the paths


def test_labels_and_names_stay_text(cli, tmp_path):
    labels = ['=HYPERLINK("x"),1', "\x1b[2J$\\bad{$ сова"]
    tracks = Tubelets.concatenate(
        [make_track(k, [0, 200], label=label) for k, label in enumerate(labels)]
    )
    tubelet.save(tracks, tmp_path / "a.csv")
    outputs = ("-o", tmp_path / "b.csv", "--plot", tmp_path / "b.svg")
    status, out, _ = cli("summary", tmp_path / "a.csv", "--line", "@x=100,0,100,99", *outputs)
    assert (status, "\x1b" in out) == (0, False)
    first = read_csv(tmp_path / "b.csv")[0]
    assert (first["label"], first["'@x rightwards"]) == ("'" + labels[0], "1")


def test_a_directory_has_a_row_for_each_video(cli, tmp_path):
    (tmp_path / "north").mkdir()
    tubelet.save(make_street(), tmp_path / "north/busy.csv")
    tubelet.save(Tubelets.empty(), tmp_path / "wind.csv")
    (tmp_path / "notes.txt").write_text("The wind set it off.")
    with av.open(BIKES) as source, av.open(tmp_path / "wind.MP4", "w", "mp4") as copy:
        copy.metadata["creation_time"] = "2024-05-06T07:08:09Z"
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.stream = stream
            copy.mux(packet)
    for _ in range(2):  # The second run finds the first run's output in the directory.
        outputs = ("-o", tmp_path / "videos.csv", "--plot", tmp_path / "videos.png")
        assert cli("summary", tmp_path, *outputs)[0] == 0
    rows = read_csv(tmp_path / "videos.csv")
    columns = ("video", "empty", "classes", "most_at_once", "recorded")
    assert [tuple(row[name] for name in columns) for row in rows] == [
        ("north/busy", "no", "dog, person", "2", ""),
        ("wind", "yes", "", "0", "2024-05-06T07:08:09+00:00"),
    ]
    dogs = tubelet.summary(tmp_path, classes=["Dog"])
    assert (dogs.videos["tracks"], dogs.tracks["video"]) == ([1, 0], ["north/busy"])


def test_no_tracks(cli, tmp_path):
    tubelet.save(Tubelets.empty(), tmp_path / "a.csv")
    geometry_flags = ("--line", "1,2,3,4", "--zone", "1,2,3,4", "--scale", 1)
    status, out, _ = cli("summary", tmp_path / "a.csv", *geometry_flags, "-o", tmp_path / "all")
    assert (status, out.splitlines()[0]) == (0, "There are no tracks.")
    assert read_csv(tmp_path / "all/summary-zones.csv")[0]["tracks"] == "0"
    assert read_csv(tmp_path / "all/summary-tracks.csv") == []


def test_a_file_without_times_needs_a_video_or_a_rate(tmp_path):
    tubelet.save(make_street(), tmp_path / "a.txt")
    with pytest.raises(TubeletError, match="--video or --fps"):
        tubelet.summary(tmp_path / "a.txt")
    assert tubelet.summary(tmp_path / "a.txt", fps=5).tracks["duration_s"][0] == 4
    shutil.copy(BIKES, tmp_path / "a.mp4")
    assert tubelet.summary(tmp_path / "a.txt").tracks["duration_s"][0] == 20 / 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--line 1,2,3", "3 numbers"),
        ("--line 1,2,1,2", "two different points"),
        ("--line 1,2,nan,4", "not a number"),
        ("--line 50%,0,50%,100%", "give --video"),
        ("--line 700,0,700,99 --video VIDEO", "outside the frame of 640 x 272"),
        ("--line a=1,2,3,4 --line a=5,6,7,8", "two lines are named"),
        ("--zone 0,0,1,1,2,2", "no area"),
        ("--ground 0,0=0,0 1,0=1,0 0,1=0,1", "from 4"),
        ("--ground 0,0=0,0 1,0=1,0 2,0=1,1 0,1=0,1", "one line"),
        ("--ground 0,0=0,0 9,0=1,0 9,9=0,1 0,9=1,1", "swapped"),
        ("--ground 0,0=0,0 9,0=1,0 9,9=1,1 0,9=0,1 --scale 2", "not both"),
        ("--scale 0", "at least"),
        ("--unit mm", "no effect without --scale"),
        ("--geometry none.json", "No such file"),
        ("--geometry a.csv", "not a geometry file"),
        ("--plot a.png --heatmap a.png", "the same file"),
        ("--interval 0", "above 0"),
        ("--interval 0.000001", "1,000,000 rows"),
        ("--classes dgo", "nearest is 'dog'"),
        ("-o a.csv", "replace an input"),
        ("-o a.xlsx", ".csv file, or a directory"),
        ("--plot a.xyz", "must end in"),
    ],
)
def test_invalid_arguments_give_a_one_line_error(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    tubelet.save(
        make_street().replace(time=None) if "VIDEO" in arguments else make_street(), "a.csv"
    )
    status, _, err = cli(
        "summary", "a.csv", *(BIKES if w == "VIDEO" else w for w in arguments.split())
    )
    assert (status, err.count("\n"), message in err) == (1, 1, True)
    assert len(tubelet.load("a.csv")) == len(make_street())


@pytest.mark.parametrize(("id_", "message"), [(-1, "tubelet link"), (1, "two boxes on frame 0")])
def test_boxes_must_be_linked(id_, message):
    with pytest.raises(TubeletError, match=message):
        tubelet.summary(Tubelets.concatenate([make_track(id_, [0]), make_track(id_, [50])]))


ARMS = {"west": (0, 80, 40, 120), "east": (160, 80, 200, 120), "north": (80, 0, 120, 40)}


def make_route(id_, waypoints, start=0, label="car"):
    """A track that takes one second from each waypoint to the next."""
    points = [np.linspace(a, b, 10, endpoint=False) for a, b in pairwise(waypoints)]
    return make_track(id_, [*np.concatenate(points), waypoints[-1]], start, label)


def test_turning_counts_by_class_and_interval(cli, tmp_path):
    west, east, center = (20, 100), (180, 100), (100, 100)
    tracks = Tubelets.concatenate([
        make_route(1, [west, center, east]),
        make_route(2, [west, center, east], start=50),
        make_route(3, [east, center, west], start=60, label="bus"),
        make_route(4, [west, center, west]),  # a U-turn
        make_route(5, [(38, 100), (42, 100), (38, 100)]),  # parked on the zone's edge
        make_route(6, [west, center]),  # has no destination
    ])  # fmt: skip
    turns = tubelet.summary(tracks, zones=ARMS, interval=5).turns
    assert len(turns) == 2 * 3 * 3 * 2
    assert [tuple(row.values()) for row in turns if row["tracks"]] == [
        (0, 5, "west", "west", "car", 1),
        (0, 5, "west", "east", "car", 1),
        (5, 8, "west", "east", "car", 1),
        (5, 8, "east", "west", "bus", 1),
    ]
    tubelet.save(tracks, tmp_path / "a.csv")
    (tmp_path / "arms.json").write_text(json.dumps({"zones": ARMS}), encoding="utf-8-sig")
    _, out, _ = cli("summary", tmp_path / "a.csv", "--geometry", tmp_path / "arms.json")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert {"label from to west to east to north", "car west 1 2 0", "north 0 0.00"} <= set(lines)


def test_a_point_in_overlapping_zones_belongs_to_the_smallest_for_turns():
    track = make_route(1, [(20, 100), (180, 100)])
    turns = tubelet.summary(track, zones={"all": (0, 0, 200, 200), **ARMS}).turns
    assert [(row["origin"], row["destination"]) for row in turns if row["tracks"]] == [
        ("west", "east")
    ]


def test_a_point_on_a_shared_edge_is_in_one_zone():
    zones = ["0,0,50,50", "100,50,50,0", "0,100,50,50", "50,50,100,100"]
    assert tubelet.summary(make_track(1, [50, 50]), zones=zones).zones["tracks"] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"width": 320, "height": 240, "lines": {"a": [1, 2, 3, 4]}}', "drawn on frames of 320"),
        ('{"lines": {"a": [1, 2, 3, 4], "a": [5, 6, 7, 8]}}', "two lines are named 'a'"),
        ('{"lines": {"a": [[1, 2], [3]]}}', "not a number"),
        ('{"lines": [[1, 2, 3, 4]]}', "maps names to points"),
        ('{"lines": {}, "zone": {}}', "whose keys are"),
        ('{"lines": {}, "width": "wide"}', "positive integer"),
    ],
)
def test_invalid_geometry_files(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(TubeletError, match=message):
        tracks = make_street().replace(video=VideoInfo(640, 480))
        tubelet.summary(tracks, geometry=tmp_path / "a.json")


def test_moving_keeps_only_objects_that_travel():
    occluded = make_track(2, [50] * 40, side=40)
    occluded.box[10:30, 0] += 32
    outlier = make_track(3, [50] * 20 + [150] + [50] * 19)
    approaching = make_track(5, [50] * 40)
    approaching.box[:] += np.linspace(0, 20, 40)[:, None] * [-1, -1, 1, 1]
    tracks = Tubelets.concatenate([
        make_track(1, np.random.default_rng(0).normal(50, 1, (500, 2))),
        occluded,
        outlier,
        make_track(4, [50] * 490 + [*range(50, 100, 5)]),  # parked, then departs
        approaching,
        make_track(6, [50, 80]),
    ])  # fmt: skip
    assert tubelet.summary(tracks, moving=True).tracks["id"] == [4, 5, 6]


def test_the_frame_table_in_millimeters():
    tracks = Tubelets.concatenate([
        make_track(1, [(0, 0), (0, -10), (0, -20), (0, -30), (0, -40), (0, -50)]),
        make_track(2, [(30, 20)] * 5),
    ])  # fmt: skip
    frames = list(tubelet.summary(tracks, scale=0.5, unit="mm").frames)
    assert frames[4:6] == [
        {"time_s": 0.2, "frame": 2, "id": 1, "label": "person", "x_mm": 0, "y_mm": -10,
         "speed_mm_s": pytest.approx(50), "heading_deg": 270, "nearest_id": 2,
         "nearest_distance_mm": 25},
        {"time_s": 0.2, "frame": 2, "id": 2, "label": "person", "x_mm": 15, "y_mm": 10,
         "speed_mm_s": 0, "heading_deg": None, "nearest_id": 1, "nearest_distance_mm": 25},
    ]  # fmt: skip
    assert (frames[-1]["nearest_id"], frames[-1]["nearest_distance_mm"]) == (None, None)


@pytest.mark.parametrize("jitter", [0, 0.5])
def test_distance_counts_small_moves_and_slow_drift_but_not_rests(jitter):
    angles = np.linspace(0, 10 * np.pi, 200)
    circles = 8 * np.column_stack([np.cos(angles), np.sin(angles)])  # a tenth of the box's side
    bouts = np.vstack([circles, np.tile(circles[-1], (600, 1)), circles])
    drift = np.column_stack([np.linspace(0, 100, 1000), np.zeros(1000)])
    noise = np.random.default_rng(0).normal(0, jitter, (1000, 2))
    tracks = [make_track(k, path + noise, side=80) for k, path in enumerate([bouts, drift])]
    result = tubelet.summary(Tubelets.concatenate(tracks))
    assert result.tracks["distance_px"] == pytest.approx([2 * 5 * 2 * np.pi * 8, 100], rel=0.05)
    assert set(result.frames["speed_px_s"][2 * 220 : 2 * 780 : 2]) == {0}


def test_the_heat_map_is_hottest_where_objects_stay_longest(tmp_path):
    tracks = Tubelets.concatenate([make_track(1, [40] * 100), make_track(2, [160] * 3)])
    tubelet.summary(tracks.replace(video=VideoInfo(200, 100))).plot_heatmap(tmp_path / "a.png")
    red, _, blue = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"), int).T[:, :1400]
    hot_x, cold_x = (np.median(np.nonzero(mask)[0]) for mask in (red > blue + 60, blue > red + 60))
    assert hot_x < 500 < 900 < cold_x


def test_tracks_without_times_are_plotted_by_frame():
    figure = plot_tracks(make_street().replace(time=None))
    assert [axes.get_xlabel() for axes in figure.axes] == ["pixels", "frames", "frames"]


def test_a_reentry_is_not_a_crossing_but_an_occluded_pass_is():
    def make_visits(id_, first, second):
        return [make_track(id_, first), make_track(id_, second, start=50)]

    visits = make_visits(1, [170, 180, 190], [10, 20]) + make_visits(2, [60, 70, 80], [120, 130])
    tracks = Tubelets.concatenate(visits).replace(video=VideoInfo(200, 200))
    assert tubelet.summary(tracks, lines=[GATE]).crossings["id"] == [2]
