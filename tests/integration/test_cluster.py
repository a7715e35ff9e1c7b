"""`--ray`, on a cluster of two workers that lives on the loopback address."""

import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path

import pytest
from support.synthetic_models import find_red, write_ball_video, write_red_finder

import tubelet
from tubelet.api.track_many import track_many
from tubelet.pipelines import chunks

# Despite its name this holds everywhere: Ray takes 127.0.0.1 and looks for no route out.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOOPBACK_ONLY.items():
            patch.setenv(name, value)
        ray = pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # That server asks the clouds' metadata addresses, even with usage reporting off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        head = {
            "num_cpus": 2,
            "num_gpus": 0,
            "node_ip_address": "127.0.0.1",
            "include_dashboard": False,
            "no_monitor": True,
            "object_store_memory": 100 << 20,
        }
        cluster = Cluster(initialize_head=True, head_node_args=head)
        yield cluster.address
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(autouse=True)
def use_short_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 40)


def read_results(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


@pytest.mark.heavy
def test_cluster_results_equal_local_results(cli, address):
    write_ball_video(Path("in/long.mp4"), 150)
    write_ball_video(Path("in/short.mp4"), 20)
    write_ball_video(Path("in/other codec.avi"), 130, "mpeg4")
    content = write_ball_video(Path("in/cut.avi"), 200, "mpeg4").read_bytes()
    Path("in/cut.avi").write_bytes(content[: len(content) * 2 // 3])
    Path("in/bad.mp4").write_text("not a video")
    command = "track", "in", "--model", write_red_finder("m.onnx")
    status, report, _ = cli(*command, "-o", "here")
    assert status == 1 and "3 tracked, 1 damaged and tracked in part, 1 failed" in report
    remote_result = cli(*command, "-o", "there", "--ray", address)
    assert remote_result[:2] == (status, report.replace("here", "there"))
    assert len(read_results("here")) == 4 and read_results("there") == read_results("here")
    assert "3 done before" in cli(*command, "-o", "here", "--ray", address)[1]


@pytest.mark.heavy
def test_one_video_and_a_bad_setting(cli, address):
    command = "track", write_ball_video(Path("v.mp4"), 100), "--model", write_red_finder("m.onnx")
    assert cli(*command, "-o", "here.csv", "--start", "1")[0] == 0
    assert cli(*command, "-o", "there.csv", "--start", "1", "--ray", address)[0] == 0
    assert Path("there.csv").read_bytes() == Path("here.csv").read_bytes()
    for arguments, cause in (
        ("--classes bal", "the nearest is 'ball'"),
        ("--device cuda", "no GPU"),
    ):
        status, _, errors = cli(*command, "-o", "no.csv", "--ray", address, *arguments.split())
        assert status == 1 and cause in errors.splitlines()[-1]


def kill_worker_once(log, image):
    """Kills its own process, without warning, when all workers together have made 12 calls."""
    with log.open("a") as file:
        print(os.getpid(), file=file)
    if len(log.read_text().split()) >= 12:
        try:
            log.with_name("killed").touch(exist_ok=False)
        except FileExistsError:
            pass
        else:
            os.kill(os.getpid(), signal.SIGKILL)
    return find_red(image)


@pytest.mark.heavy
def test_a_killed_worker_loses_and_duplicates_no_rows(address, tmp_path):
    import ray

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    write_ball_video(Path("in/long.mp4"), 200)
    write_ball_video(Path("in/short.mp4"), 30)
    track_many("in", "here", model=find_red)
    outcomes = track_many(
        "in", "there", model=partial(kill_worker_once, tmp_path / "log"), ray=address
    )
    assert Path("killed").exists() and str(os.getpid()) not in Path("log").read_text().split()
    assert [outcome.status for outcome in outcomes] == ["tracked", "tracked"]
    assert read_results("there") == read_results("here")
    tracks = tubelet.load("there/long.csv")
    assert list(tracks.frame) == list(range(200)) and len(set(tracks.id)) == 1


def test_a_wrong_address_is_refused_at_once(cli, monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("it tried to join"))
    write_ball_video(Path("in/v.mp4"), 2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unlistening_socket.getsockname()[1]}", "local", ""):
            status, _, errors = cli("track", "in", "-o", "out", "--ray", address)
            assert status == 1 and "cannot join a Ray cluster" in errors
    assert not Path("out").exists() and os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_missing_token_is_reported(cli, monkeypatch):
    ray = pytest.importorskip("ray")

    def raise_authentication_error(*_, **__):
        raise ray.exceptions.AuthenticationError("no token")

    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", raise_authentication_error)
    write_ball_video(Path("in/v.mp4"), 2)
    status, _, errors = cli("track", "in", "-o", "out", "--ray", "auto")
    assert status == 1 and "RAY_AUTH_TOKEN" in errors and errors.count("\n") == 1


def test_without_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "tubelet.batch.ray_cluster", raising=False)
    write_ball_video(Path("in/v.mp4"), 2)
    assert "the 'ray' extra" in cli("track", "in", "-o", "out", "--ray", "auto")[2]
