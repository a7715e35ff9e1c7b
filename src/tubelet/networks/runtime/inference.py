"""Runs ONNX graphs, and selects their device and precision."""

import os
import platform
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError, build_missing_extra_error
from tubelet.core.filesystem import get_cache_root
from tubelet.core.memory import release_free_memory
from tubelet.core.progress import logger
from tubelet.core.threads import count_inference_streams, count_usable_cores
from tubelet.networks.runtime.graph_cache import (
    create_writable_directory,
    get_graph_path,
    load_cached_graph,
)

if TYPE_CHECKING:
    from onnx import ModelProto

type InferenceFunction = Callable[[Mapping[str, Array]], list[Array]]
MISSING_CUDA_EXTRA_MESSAGE = str(build_missing_extra_error("cuda", "it"))

# OpenVINO's bindings release the GIL while they initialize a C++ static on a first inference. A
# second thread would wait for that static while it holds the GIL, which is a deadlock.
_first_call_lock = threading.Lock()
_networks: WeakSet[OpenVinoNetwork] = WeakSet()
_preloaded_networks: dict[Path, Future[OpenVinoNetwork]] = {}


class OpenVinoNetwork:
    """A graph compiled for the CPU. Calls are thread-safe.

    `streams` of them run concurrently, or more while several jobs are inside `share_cores`.
    """

    def __init__(self, graph: Path | bytes, streams: int = 1) -> None:
        # OpenVINO's AMX kernels crash on some INT8 graphs with dynamic shapes, and on some Windows
        # hosts (its issues 37577 and 37076). This is the highest instruction set without AMX.
        os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_FP16")
        import openvino  # a run on a GPU does without it

        core, compiled_directory = openvino.Core(), get_cache_root() / "compiled"
        config = {
            # The default is BF16 or FP16 where the CPU has it, so that boxes would depend on the
            # CPU: BF16 resolves a coordinate above 512 to 4 pixels. INT8 layers stay INT8.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": count_usable_cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }
        # OpenVINO can read from a read-only directory, but fails if it cannot create it.
        if isinstance(graph, Path) and (
            create_writable_directory(compiled_directory) or compiled_directory.is_dir()
        ):
            config["CACHE_DIR"] = str(compiled_directory)
        model = core.read_model(graph) if isinstance(graph, bytes) else graph

        @cache
        def compile_graph(stream_count: int) -> tuple[Any, threading.local]:
            compiled = core.compile_model(model, "CPU", {**config, "NUM_STREAMS": stream_count})
            return compiled, threading.local()

        self._compile, self._streams, self._lock = compile_graph, streams, threading.Lock()
        self._has_run = False
        self._compile(streams)
        _networks.add(self)

    def unload(self) -> None:
        """Frees the compiled graph once running calls end. The next call compiles it again."""
        with self._lock:
            self._compile.cache_clear()

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The graph's outputs, in order."""
        if not self._has_run:
            with _first_call_lock:
                if not self._has_run:
                    outputs, self._has_run = self._infer(inputs), True
                    return outputs
        return self._infer(inputs)

    def _infer(self, inputs: Mapping[str, Array]) -> list[Array]:
        with self._lock:
            model, local = self._compile(max(self._streams, count_inference_streams()))
        if not hasattr(local, "request"):
            local.request = model.create_infer_request()
        return list(local.request.infer(dict(inputs), share_inputs=True).values())


def open_network(
    name: str,
    build: Callable[[], ModelProto],
    streams: int = 1,
    device: str = "cpu",
    *,
    quiet: bool = False,
) -> InferenceFunction:
    """Compiles the cached graph `name`, calling `build` if the cache lacks it.

    `streams` calls can run concurrently, and `device` is a result of `select_device`. Unless
    `quiet`, building is logged. Raises `RuntimeError` if the graph cannot be compiled.
    """
    if device == "cuda":
        from tubelet.networks.runtime.cuda import CudaNetwork, convert_for_cuda

        return load_cached_graph(
            f"{name}-cuda-v1", lambda: convert_for_cuda(build()), CudaNetwork, quiet=quiet
        )
    if streams == 1 and (preloaded := _preloaded_networks.pop(get_graph_path(name), None)):
        return preloaded.result()
    return load_cached_graph(name, build, partial(OpenVinoNetwork, streams=streams), quiet=quiet)


def preload_network(name: str, build: Callable[[], ModelProto]) -> None:
    """Compiles the graph `name` for the CPU on another thread, for the next `open_network`.

    It does nothing if the cache lacks the graph, so that a mistyped command starts no download.
    """
    if (path := get_graph_path(name)) not in _preloaded_networks and os.access(path, os.R_OK):
        pool = ThreadPoolExecutor(1)
        load = partial(load_cached_graph, name, build, OpenVinoNetwork, quiet=False)
        _preloaded_networks[path] = pool.submit(load)
        pool.shutdown(wait=False)


def unload_networks() -> None:
    """Frees the memory of every network on the CPU until its next call."""
    for network in _networks.copy():
        network.unload()
    release_free_memory()


def supports_int8(device: str) -> bool:
    """Whether INT8 is faster than float there. On ARM, OpenVINO only simulates it."""
    return device == "cpu" and platform.machine().lower() in ("x86_64", "amd64")


def _get_onnxruntime_unavailable_reason() -> str | None:
    if not any(distributions(name="onnxruntime-gpu")):  # far quicker than importing it
        return MISSING_CUDA_EXTRA_MESSAGE
    from tubelet.networks.runtime.cuda import get_unavailable_reason

    return get_unavailable_reason()


def select_device(
    requested: str,
    get_unavailable_reason: Callable[[], str | None] = _get_onnxruntime_unavailable_reason,
    *,
    quiet: bool = False,
) -> str:
    """Resolves `requested` (`auto`, `cpu` or `cuda`) to `cpu` or `cuda`.

    `get_unavailable_reason` returns why the GPU cannot be used, or None. Raises `TubeletError` if
    `cuda` is requested and unavailable. Unless `quiet`, the result of `auto` is logged.
    """
    if requested == "cpu":
        return requested
    reason = get_unavailable_reason()
    if requested == "auto" and not quiet:
        suffix = "" if reason in (None, MISSING_CUDA_EXTRA_MESSAGE) else f": {reason}"
        logger.info("Detecting on the %s%s", "CPU" if reason else "GPU", suffix)
    elif requested == "cuda" and reason:
        raise TubeletError(f"cannot use the device cuda: {reason}")
    return "cpu" if reason else "cuda"
