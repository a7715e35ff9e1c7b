"""Scans videos' chunks on a Ray cluster. Linking and saving stay with the caller."""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tubelet.config.base import check_argument
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.tracking import TrackSettings
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError, build_missing_extra_error, summarize_error
from tubelet.core.progress import logger
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections, Tubelets
from tubelet.detection.loader import ModelSpec, register_model_files
from tubelet.pipelines.chunks import ChunkArrays, FrameRange, record_frame_count, scan_one_chunk
from tubelet.pipelines.keyframe_tracking import (
    check_detector_options,
    load_track_detector,
    track_video,
)
from tubelet.video.reader import Video

# Under `uv run`, Ray would otherwise upload the working directory, videos and all, to the cluster.
os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
try:
    import ray
except ImportError as error:
    raise build_missing_extra_error("ray", "a cluster") from error

MAX_RETRIES = 3  # of a chunk whose worker dies
CORES_PER_GPU = 4
MAX_CONCURRENT_VIDEOS = 256  # each has its chunks in the caller's memory

_worker_detectors: dict[str, Detector] = {}


@contextmanager
def connect_cluster(
    address: str, model: ModelSpec, settings: TrackSettings | Kang2016Settings
) -> Iterator[RayCluster]:
    """Joins a running cluster, or uses the one that the program has already joined."""
    check_argument("ray", address, str)
    if isinstance(settings, Kang2016Settings):
        raise TubeletError("the preset kang2016 runs on one machine: leave out --ray")
    register_model_files(model, settings)
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                _check_connection(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except ray.exceptions.AuthenticationError as error:
                raise TubeletError(
                    f"{address}: Ray needs the cluster's token: copy ~/.ray/auth_token from the "
                    "head node, or set RAY_AUTH_TOKEN; for a cluster without authentication, set "
                    "RAY_AUTH_MODE=disabled"
                ) from error
            except (OSError, ValueError, RuntimeError) as error:
                raise TubeletError(
                    f"{address}: cannot join a Ray cluster there ({summarize_error(error)}); "
                    "run this on a machine where `ray start` has run"
                ) from error
            stack.callback(ray.shutdown)
        cluster = RayCluster(model, settings)
        stack.callback(cluster.close)
        check_detector_options(cluster, settings)
        yield cluster


def _check_connection(address: str) -> None:
    """Fails fast: Ray retries a wrong address for minutes, and starts a cluster for some words."""
    if address != "auto":
        url = urlsplit(address if "://" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError("an address is HOST:PORT or auto")
        socket.create_connection((url.hostname, url.port), timeout=10).close()


class RayCluster:
    """Also a proxy of the workers' detector, so the caller needs no model and no GPU."""

    def __init__(self, model: ModelSpec, settings: TrackSettings) -> None:
        resources, gpu_count = ray.cluster_resources(), int(settings.device == "cuda")
        if gpu_count and not resources.get("GPU"):
            raise TubeletError("cannot use the device cuda: the cluster has no GPU")
        if settings.device == "auto":
            logger.info("Detecting on the cluster's CPUs")
        core_count = CORES_PER_GPU if gpu_count else 1
        thread_limits = dict.fromkeys(
            ("PYTHON_CPU_COUNT", "OPENCV_FOR_THREADS_NUM"), str(core_count)
        )
        self._task = ray.remote(
            num_cpus=1,
            num_gpus=gpu_count,
            max_retries=MAX_RETRIES,
            max_calls=0,  # else a GPU's worker ends after each chunk, and loads the model again
            runtime_env={"env_vars": thread_limits},
        )(_call_with_detector)
        self._settings = settings
        worker_settings = replace(
            settings,
            names=_resolve_shared_path(settings.names),
            device="cuda" if gpu_count else "cpu",
        )
        model_spec = _resolve_shared_path(settings.model if model is None else model)
        self._key, self._detector_config = uuid.uuid4().hex, ray.put((model_spec, worker_settings))
        self._running: set[Any] = set()
        self._lock, self._closed = threading.Lock(), False
        queue_size = max(8, 2 * int(resources.get("GPU" if gpu_count else "CPU", 0)))
        self._chunk_pool = ThreadPoolExecutor(queue_size)
        self._video_pool = ThreadPoolExecutor(min(queue_size, MAX_CONCURRENT_VIDEOS))
        self.fingerprint: str | None = None
        get_attributes = attrgetter("classes", "decision_threshold_range", "fingerprint")
        self.classes, self.decision_threshold_range, self.fingerprint = self._run_task(
            get_attributes
        )

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        return self._run_task(methodcaller("get_input_size", width, height, short_side))

    def detect(self, image: Array) -> Detections:
        return self._run_task(methodcaller("detect", image))

    def map_videos[T](self, function: Callable[..., T], *iterables: Iterable[Any]) -> Iterator[T]:
        """Processes enough videos concurrently to keep the workers busy on short videos."""
        return self._video_pool.map(function, *iterables)

    def track_video(
        self, video: Video, store: Callable[[Tubelets], object] | None = None
    ) -> Tubelets:
        return track_video(video, self, self._settings, store, partial(self._scan_chunks, video))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for task in self._running:
                ray.cancel(task, force=True)
        self._video_pool.shutdown(cancel_futures=True)
        self._chunk_pool.shutdown(cancel_futures=True)

    def _scan_chunks(
        self, video: Video, frame_ranges: Sequence[FrameRange]
    ) -> Iterator[ChunkArrays]:
        if not video.paths:
            raise TubeletError("ray needs video files that the workers can open, not frames")
        paths, is_chunked = [path.absolute() for path in video.paths], len(frame_ranges) > 1
        opened = self._run_task(
            _open_video, paths, self._settings.fps, _count_bytes(video), is_chunked
        )
        scan_chunk = partial(self._run_task, scan_one_chunk, ray.put(opened), self._settings)
        yield from record_frame_count(video, self._chunk_pool.map(scan_chunk, frame_ranges))

    def _run_task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            task = self._task.remote(
                self._key, self._detector_config, self.fingerprint, function, *arguments
            )
            self._running.add(task)
        try:
            return ray.get(task)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise TubeletError(
                f"the cluster could not run a task: {summarize_error(error)}"
            ) from error
        finally:
            with self._lock:
                self._running.discard(task)


def _resolve_shared_path(value: Any) -> Any:
    """Makes a path absolute, since workers start in other directories."""
    is_path = isinstance(value, str | os.PathLike) and value != "coco" and Path(value).exists()
    return str(Path(value).absolute()) if is_path else value


def _call_with_detector(
    key: str,
    detector_config: tuple[ModelSpec, TrackSettings],
    fingerprint: str | None,
    function: Callable[..., Any],
    *arguments: Any,
) -> Any:
    if key not in _worker_detectors:
        _worker_detectors.clear()
        _worker_detectors[key] = load_track_detector(*detector_config)
    if fingerprint not in (None, _worker_detectors[key].fingerprint):
        raise TubeletError(f"{socket.gethostname()} has another model than the other machines")
    return function(_worker_detectors[key], *arguments)


def _open_video(
    _: Detector, paths: list[Path], fps: float | None, byte_count: int, is_chunked: bool
) -> Video:
    try:
        video = Video(paths, fps, fps_is_fallback=True)
    except TubeletError as error:
        raise TubeletError(f"{error} (on the worker {socket.gethostname()})") from error
    if _count_bytes(video) != byte_count:
        raise TubeletError(f"{paths[0]}: the worker {socket.gethostname()} sees another file there")
    if is_chunked:
        video.read_times()  # builds the packet index once, rather than once for each chunk
        video.source.clear_decode_errors()  # only errors in the scanned chunks count
    return video


def _count_bytes(video: Video) -> int:
    """Unlike the fingerprint, this is the same for each machine's copy."""
    return sum(file.stat().st_size for file in video.source.files)
