"""Labels, options and a `.model` file for the tests of the few-shot detector."""

import json

import numpy as np
from safetensors.numpy import save_file

from support.synthetic_videos import SIDE
from tubelet import Tubelets
from tubelet.core import boxes
from tubelet.core.scored_tubelet import TubeletSeries

QUICK_KANG = {"preset": "kang2016", "proposal_side": 128, "proposals": 4, "perturbations": 2}


def make_square_tracks(positions, **columns):
    box = boxes.convert_xywh_to_xyxy(np.array([(x, y, SIDE, SIDE) for x, y in positions], float))
    return Tubelets(**{"box": box, "frame": np.arange(len(box)), "classes": ("tile",)} | columns)


def make_row_boxes(*lefts):
    """Boxes 10 wide in a row. At a distance of 2 their IoU is 8/12, and at 6 it is 4/16."""
    return np.array([(left, 0, left + 10, 10) for left in lefts], float)


def make_series(margins, **columns):
    """One static tubelet with these margins, anchored on its first frame."""
    frames = np.arange(len(margins))
    box = make_row_boxes(*[0] * len(margins))
    return TubeletSeries(
        box=box, frame=frames, margin=margins, anchor_offset=frames / len(frames), **columns
    )


def write_noise_model(path, header=None, **changes):
    """A model file of format 1, with seeded noise as its weights."""
    shapes = {
        "windows.weights": (1, 9, 384),
        "windows.bias": (1,),
        "scorer.weights": (1, 1536),
        "scorer.bias": (1,),
        "scorer.examples": (1, 64, 768),
        "scorer.box_weights": (1, 18816, 4),
        "scorer.box_bias": (1, 4),
    }
    rng = np.random.RandomState(0)  # its stream never changes
    arrays = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    arrays |= {"windows.aspects": np.ones(1), "outlined": np.zeros(1, bool)} | changes
    header = {"version": 1, "classes": ["tile"], "detail": 540, "window": 32} | (header or {})
    save_file(arrays, path, {"tubelet": json.dumps(header)})
    return path
