import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tubelet.networks.onnx_builder import GraphBuilder
from tubelet.networks.runtime.inference import OpenVinoNetwork


def test_the_first_inference_runs_alone_and_later_ones_concurrently(monkeypatch):
    graph = GraphBuilder()
    model = graph.build_model({"y": graph.add_node("Relu", graph.add_input("x", np.float32, [2]))})
    network, events = OpenVinoNetwork(model.SerializeToString(), streams=2), []
    infer, barrier = network._infer, threading.Barrier(2)

    def record_inference(inputs):
        is_later_call = "end" in events
        events.append("start")
        if is_later_call:
            barrier.wait(timeout=30)
        else:
            time.sleep(0.05)  # lets the other threads arrive
        outputs = infer(inputs)
        events.append("end")
        return outputs

    monkeypatch.setattr(network, "_infer", record_inference)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(network, [{"x": np.float32([-1, 2])}] * 3))
    assert events == ["start", "end", "start", "start", "end", "end"]
    assert [outputs[0].tolist() for outputs in results] == [[0, 2]] * 3
