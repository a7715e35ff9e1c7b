"""Rebuilds `networks/weights/ranges.json`, the activation ranges of the INT8 networks.

Run `uv run python -m tubelet.training.activation_ranges`. The images are scikit-image's samples,
so the ranges are the same for everyone and independent of a user's video.
"""

import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from tubelet import networks
from tubelet.core.boxes import Array
from tubelet.detection.detr import build_network_inputs
from tubelet.networks.detr_graph import add_detr
from tubelet.networks.dinov2 import CROP_SIZE, DINOV2_SMALL, GRID_SIZE, PATCH_SIZE
from tubelet.networks.dinov2_graph import add_dino
from tubelet.networks.hub import DETR_R50, RESNET_18
from tubelet.networks.onnx_builder import GraphBuilder
from tubelet.networks.quantization import ActivationRanges, Quantizer
from tubelet.networks.resnet import ResNetBuilder
from tubelet.networks.runtime.inference import OpenVinoNetwork


def load_sample_images() -> list[Array]:
    """Six RGB photographs, and a mosaic of them for small objects."""
    camera = cv2.cvtColor(data.camera(), cv2.COLOR_GRAY2RGB)
    photos = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), camera]
    photos.append(data.stereo_motorcycle()[0])
    tiles = [cv2.resize(photo, (214, 240), interpolation=cv2.INTER_AREA) for photo in photos]
    return [*photos, np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])]


def build_crop_inputs(images: Array) -> dict[str, Array]:
    """DINOv2's inputs: the four quadrants of the one image in `images`."""
    image = cv2.resize(images[0], (2 * CROP_SIZE, 2 * CROP_SIZE), interpolation=cv2.INTER_AREA)
    return {
        "crops": np.array([crop for half in np.vsplit(image, 2) for crop in np.hsplit(half, 2)])
    }


def measure_ranges(
    add_network: Callable[[GraphBuilder, Quantizer], object],
    build_inputs: Callable[[Array], dict[str, Array]],
) -> ActivationRanges:
    """Post-training calibration. `build_inputs` gives the network's inputs for a batch."""
    graph = GraphBuilder()
    quantizer = Quantizer(graph, None)
    add_network(graph, quantizer)
    network = OpenVinoNetwork(graph.build_model(quantizer.activations).SerializeToString())
    extremes = [
        [(values.min(), values.max()) for values in network(build_inputs(image[None]))]
        for image in load_sample_images()
    ]
    # The mean of the extremes clips rare outliers, and so keeps the quantization step small.
    means = np.mean(extremes, axis=0, dtype=float).round(3).tolist()
    return dict(zip(quantizer.activations, means, strict=True))


def main() -> None:
    detr, resnet = DETR_R50.load_weights(), RESNET_18.load_weights()
    dino = DINOV2_SMALL.load_weights()
    ranges = {
        DETR_R50.name: measure_ranges(
            lambda graph, quantizer: add_detr(graph, detr, quantizer), build_network_inputs
        ),
        RESNET_18.name: measure_ranges(
            lambda graph, quantizer: ResNetBuilder(graph, resnet, quantizer).build_feature_maps(),
            lambda images: {"images": images},
        ),
        DINOV2_SMALL.name: measure_ranges(
            lambda graph, quantizer: add_dino(graph, dino, quantizer, GRID_SIZE, PATCH_SIZE),
            build_crop_inputs,
        ),
    }
    (Path(networks.__file__).parent / "weights" / "ranges.json").write_text(
        json.dumps(ranges) + "\n"
    )


if __name__ == "__main__":
    main()
