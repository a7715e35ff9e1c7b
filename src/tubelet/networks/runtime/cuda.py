"""Runs graphs on an NVIDIA GPU through ONNX Runtime, in half precision."""

import io
import threading
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tubelet.core.boxes import Array
from tubelet.core.errors import summarize_error
from tubelet.networks.onnx_builder import GraphBuilder, contains_nms

PROVIDER = "CUDAExecutionProvider"
# The default, an exhaustive search, would be repeated for every new batch size.
PROVIDER_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}
LOG_SEVERITY_FATAL = 4


@cache
def get_unavailable_reason() -> str | None:
    """Why the GPU cannot be used, found by running a small convolution on it; or None."""
    onnxruntime.set_default_logger_severity(LOG_SEVERITY_FATAL)
    with redirect_stdout(io.StringIO()):  # it prints each library that pip has not installed
        onnxruntime.preload_dlls()
    graph, ones = GraphBuilder(), np.ones((1, 1, 3, 3), np.float32)
    model = graph.build_model(
        {"y": graph.add_node("Conv", graph.add_input("x", np.float32, ones.shape), ones)}
    )
    try:
        _create_session(model.SerializeToString()).run(None, {"x": ones})
    except Exception as error:  # ONNX Runtime's errors share no other base
        return summarize_error(error)
    return None


class CudaNetwork:
    """Runs one call at a time. Callers form the batches, so results do not depend on timing."""

    def __init__(self, graph: Path | bytes) -> None:
        """`graph` is a result of `convert_for_cuda`."""
        self._session, self._lock = _create_session(graph), threading.Lock()

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The graph's outputs, in order. Raises `RuntimeError` if inference fails."""
        try:
            with self._lock:
                return list(self._session.run(None, dict(inputs)))
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise RuntimeError(summarize_error(error)) from error


def _create_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    try:
        session = onnxruntime.InferenceSession(
            model, providers=[(PROVIDER, PROVIDER_OPTIONS)], enable_fallback=False
        )
    except Exception as error:
        raise RuntimeError(summarize_error(error)) from error
    if (
        PROVIDER not in session.get_providers()
    ):  # without CUDA's libraries, it falls back to the CPU
        raise RuntimeError("ONNX Runtime could not load CUDA and cuDNN")
    return session


def convert_for_cuda(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` in FP16, unless it contains NMS or already has a lower precision."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    if contains_nms(model.graph):
        # Exporters add a per-class offset to the coordinates, which exceeds the precision of FP16.
        return model
    low_precision_types = (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    if any(tensor.data_type in low_precision_types for tensor in model.graph.initializer):
        return model
    return convert_float_to_float16(model, keep_io_types=True)
