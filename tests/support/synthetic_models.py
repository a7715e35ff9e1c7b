"""Tiny ONNX files laid out as each family's exports are, and a video to run them on."""

import av
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_model(
    path, outputs, tags=None, shape=(1, 3, 64, 64), nodes=(), constants=None, inputs=()
):
    """`outputs` maps each name to a constant, or to the shape of what `nodes` make of `images`."""
    constants, nodes, infos = dict(constants or {}), list(nodes), []
    for name, value in outputs.items():
        if isinstance(value, np.ndarray):
            constants[f"{name}_value"] = value
            nodes.append(helper.make_node("Identity", [f"{name}_value"], [name]))
            element_type, value = helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        else:
            element_type = TensorProto.FLOAT
        infos.append(helper.make_tensor_value_info(name, element_type, value))
    graph_inputs = [("images", TensorProto.FLOAT, shape), *inputs]
    graph = helper.make_graph(
        nodes,
        "synthetic",
        [helper.make_tensor_value_info(*description) for description in graph_inputs],
        infos,
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in (tags or {}).items()})
    onnx.save(model, path)
    return path


def write_red_finder(path, shape=(1, 3, 64, 64)):
    """An end-to-end YOLO that boxes the red pixels of its input."""
    node = helper.make_node
    nodes = [
        node("Conv", ["images", "redness"], ["red"]),
        node("Greater", ["red", "half"], ["is_red"]),
        node("Cast", ["is_red"], ["mask"], to=TensorProto.FLOAT),
        node("Mul", ["mask", "extents"], ["masked_extents"]),
        node("ReduceMax", ["masked_extents"], ["max_extents"], axes=[2, 3], keepdims=0),
        node("Mul", ["max_extents", "signs"], ["signed"]),
        node("Add", ["signed", "starts"], ["row"]),
        node("Unsqueeze", ["row", "middle"], ["output0"]),
    ]
    y, x = np.indices(shape[2:])
    extents = [shape[3] - x, shape[2] - y, x + 1, y + 1, x * 0 + 0.95, x * 0]
    constants = {
        "redness": np.float32([1, -1, 0]).reshape(1, 3, 1, 1),
        "half": np.float32([0.4]),
        "extents": np.float32(extents),
        "signs": np.float32([-1, -1, 1, 1, 1, 1]),
        "starts": np.float32([shape[3], shape[2], 0, 0, 0, 0]),
        "middle": np.array([1]),
    }
    tags = {"task": "detect", "end2end": True, "names": {0: "ball"}}
    return write_model(path, {"output0": (shape[0], 1, 6)}, tags, shape, nodes, constants)


def write_nms_model(path):
    """An export with `nms=True, dynamic=True`: NMS is unrolled for the first image of a batch.

    Six disjoint boxes of class 79 move with the image's brightness.
    """
    node = helper.make_node
    nodes = [
        node("ReduceMean", ["images"], ["brightness"], axes=[1, 2, 3], keepdims=0),
        node("Gather", ["brightness", "zero"], ["shift"]),
        node("Add", ["candidate_boxes", "shift"], ["boxes"]),
        node("Div", ["boxes", "input_side"], ["normalized"]),
        node("Add", ["normalized", "class_offset"], ["offset_boxes"]),
        node("NonMaxSuppression", ["offset_boxes", "scores", "max_count", "iou"], ["selected"]),
        node("Gather", ["selected", "two"], ["kept"], axis=1),
        node("Concat", ["boxes", "scores_and_classes"], ["rows"], axis=2),
        node("Gather", ["rows", "kept"], ["first_output"], axis=1),
        node("Shape", ["brightness"], ["batch_size"]),
        node("Mul", ["batch_size", "batch_padding"], ["padding_with_first"]),
        node("Sub", ["padding_with_first", "batch_padding"], ["padding"]),
        node("Pad", ["first_output", "padding"], ["output0"]),
    ]
    constants = {
        "zero": np.array(0),
        "two": np.array(2),
        "candidate_boxes": np.float32([[[8 + 2 * k, 8, 10 + 2 * k, 40] for k in range(6)]]),
        "input_side": np.float32([64]),
        "class_offset": np.float32([79]),
        "scores": np.full((1, 1, 6), 0.9, np.float32),
        "scores_and_classes": np.float32([[[0.9, 79]] * 6]),
        "max_count": np.array([6]),
        "iou": np.float32([0.5]),
        "batch_padding": np.array([0, 0, 0, 1, 0, 0]),
    }
    tags = {"task": "detect", "args": {"nms": True, "dynamic": True}, "imgsz": [64, 64]}
    return write_model(path, {"output0": ("n", "k", 6)}, tags, ("n", 3, "h", "w"), nodes, constants)


def ball_box(frame):
    left = 8 + 2 * abs((frame + 24) % 48 - 24)
    return left, 16, left + 32, 48


def write_ball_video(path, frames=25, codec="libx264"):
    """A red square that moves back and forth, on 128 x 64 pixels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    background = np.random.default_rng(0).integers(60, 120, (16, 32, 1), np.uint8)
    background = np.kron(background, np.ones((4, 4, 3), np.uint8))
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25, width=128, height=64, bit_rate=200_000)
        for frame in range(frames):
            image, (x1, y1, x2, y2) = background.copy(), ball_box(frame)
            image[y1:y2, x1:x2] = background[:32, :32] * (1, 0, 0) + (130, 0, 0)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        file.mux(stream.encode())
    return path


def find_red(image):
    rows, columns = np.nonzero(image[..., 0] > image[..., 1].astype(int) + 100)
    if not len(rows):
        return []
    return [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.95, "ball"]]
