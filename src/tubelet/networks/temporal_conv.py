"""A stack of one-dimensional convolutions along tracks: Kang's TCN, or with kernels of 1 an MLP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Self

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.segments import Segments

type ConvParameters = tuple[Array, Array]  # weights (kernel, inputs, outputs) and biases

BLOCK_ROW_COUNT = 4096  # rows at a time, so that the activations stay in the processor's cache


@dataclass(frozen=True)
class TemporalConvNetwork:
    """Inputs are standardized by `mean` and `std`. The last layer gives one logit per row."""

    layers: Sequence[ConvParameters]
    dilations: Sequence[int]
    mean: Array
    std: Array

    def __call__(self, inputs: Array, ids: Array | None = None) -> Array:
        """`inputs` is (rows, features), sorted by track and time; `ids` gives each row's track."""
        segments = Segments(np.zeros(len(inputs)) if ids is None else ids)
        margin = sum(len(w) // 2 * d for (w, _), d in zip(self.layers, self.dilations, strict=True))
        result = np.empty(len(inputs))
        for start in range(0, len(inputs), BLOCK_ROW_COUNT):
            rows = slice(max(start - margin, 0), start + BLOCK_ROW_COUNT + margin)
            block = self.standardize_inputs(inputs[rows])
            block = run_forward_pass(
                self.layers,
                self.dilations,
                block,
                segments.rows_before[rows],
                segments.rows_after[rows],
            )
            result[start : start + BLOCK_ROW_COUNT] = block[start - rows.start :, 0][
                :BLOCK_ROW_COUNT
            ]
        return result

    def embed_rows(self, inputs: Array) -> tuple[Array, Array]:
        """Returns the logits and the last hidden activations of an MLP.

        Trailing features may be left out of `inputs`, and then count as 0.
        """
        (weights, biases), *hidden_layers, (output_weights, output_bias) = self.layers
        # The first layer absorbs the standardization, which saves two passes over `inputs`.
        weights = weights / self.std[:, None]
        layers = [(weights[:, : inputs.shape[1]], biases - self.mean @ weights[0]), *hidden_layers]
        x = run_forward_pass(layers, self.dilations[:-1], inputs, 0, 0)
        return np.maximum(x, 0, out=x) @ output_weights[0, :, 0] + output_bias, x

    def standardize_inputs(self, inputs: Array) -> Array:
        return (inputs.astype(np.float32, copy=False) - self.mean) / self.std

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"dilations": np.array(self.dilations), "mean": self.mean, "spread": self.std}
        for k, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{k}": weights, f"biases{k}": biases}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        dilations = arrays["dilations"].tolist()
        layers = [(arrays[f"weights{k}"], arrays[f"biases{k}"]) for k in range(len(dilations))]
        return cls(layers, dilations, arrays["mean"], arrays["spread"])


def run_forward_pass(
    layers: Sequence[ConvParameters],
    dilations: Sequence[int],
    x: Any,
    rows_before: Any,
    rows_after: Any,
) -> Any:
    """Maps (rows, features) to (rows, outputs), in NumPy or JAX. Each track is zero-padded."""
    xp = x.__array_namespace__()
    for depth, ((weights, biases), dilation) in enumerate(zip(layers, dilations, strict=True)):
        x = xp.maximum(x, 0) if depth else x
        center_tap = len(weights) // 2
        y = x @ weights[center_tap]
        y += biases
        for tap in range(len(weights)):
            if offset := (tap - center_tap) * dilation:
                is_in_track = (rows_after >= offset) if offset > 0 else (rows_before >= -offset)
                y += xp.roll(x @ weights[tap], -offset, axis=0) * is_in_track[:, None]
        x = y
    return x


@cache
def load_bundled_arrays(name: str) -> Mapping[str, Array]:
    """Loads `weights/NAME.npz` from the package."""
    with (files(__package__) / "weights" / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))


@cache
def load_bundled_network(name: str) -> TemporalConvNetwork:
    return TemporalConvNetwork.from_arrays(load_bundled_arrays(name))
