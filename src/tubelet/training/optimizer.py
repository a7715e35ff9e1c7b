"""Fits a `TemporalConvNetwork` with JAX and Optax, which are the `train` extra."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import build_missing_extra_error
from tubelet.core.segments import Segments
from tubelet.networks.temporal_conv import TemporalConvNetwork, run_forward_pass

try:
    import jax
    import optax
except ImportError as error:
    raise build_missing_extra_error("train", "training a network") from error


def _get_matrix_axes(layers: Any) -> Any:
    def get_axes(x: Any) -> Any:
        axes = optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), x.ndim - 1)
        return axes if x.ndim > 1 and x.shape[-1] > 1 else None

    return jax.tree.map(get_axes, layers)


ADAM = optax.chain(optax.clip_by_global_norm(1), optax.adamw(1.0, weight_decay=0.03))
# Muon converges in far fewer steps, so it overfits small data sets.
MUON = optax.contrib.muon(1.0, weight_decay=0.05, muon_weight_dimension_numbers=_get_matrix_axes)


class LayerSpec(NamedTuple):
    """One layer. The last layer of a network has one channel."""

    channel_count: int
    kernel_size: int = 1
    dilation: int = 1


def initialize_network(
    inputs: Array, layer_specs: Sequence[LayerSpec], seed: int = 0
) -> TemporalConvNetwork:
    """Returns a network with random weights and the mean and std of (rows, features) `inputs`."""
    rng, layers, width = np.random.default_rng(seed), [], inputs.shape[1]
    for channels, kernel, _ in layer_specs:
        weights = rng.normal(0, (kernel * width) ** -0.5, (kernel, width, channels))
        layers.append((weights.astype(np.float32), np.zeros(channels, np.float32)))
        width = channels
    sample = inputs[:: len(inputs) // 100_000 + 1].astype(np.float32)
    return TemporalConvNetwork(
        layers, [s.dilation for s in layer_specs], sample.mean(0), sample.std(0) + 1e-2
    )


def fit_network(
    network: TemporalConvNetwork,
    inputs: Array,
    labels: Array,
    ids: Array | None = None,
    *,
    weights: Array | None = None,
    offsets: Array | None = None,
    step_count: int = 1000,
    window_length: int = 64,
    batch_size: int = 16,
    learning_rate: float = 3e-3,
    input_noise: float = 0,
    seed: int = 0,
    optimizer: Any = ADAM,
) -> TemporalConvNetwork:
    """Minimizes the cross-entropy with `labels` on random windows of rows, by track and time.

    `weights` scale each row's loss, and `offsets` are added to its log-odds first.
    `input_noise` is the std of uniform noise on the standardized inputs, which regularizes.
    """
    segments, rng = (
        Segments(np.zeros(len(inputs)) if ids is None else ids),
        np.random.default_rng(seed),
    )
    window_length = min(window_length, len(inputs))
    window_offset = np.tile(np.arange(window_length), batch_size)
    scaling = jax.device_put((network.mean, network.std))

    def sample_batch() -> Any:
        rows = (
            rng.integers(len(inputs) - window_length + 1, size=batch_size).repeat(window_length)
            + window_offset
        )
        batch_inputs = inputs.take(rows, axis=0)
        if input_noise:
            noise = rng.random(batch_inputs.shape, np.float32) - 0.5
            batch_inputs = batch_inputs + noise * (12**0.5 * input_noise * network.std)
        return (
            scaling,
            batch_inputs,
            np.minimum(segments.rows_before[rows], window_offset),
            np.minimum(segments.rows_after[rows], window_length - 1 - window_offset),
            labels[rows].astype(np.float32),
            1.0 if weights is None else weights[rows],
            0.0 if offsets is None else offsets[rows],
        )

    compute_loss = _build_loss(tuple(network.dilations))
    layers = minimize_loss(
        compute_loss, network.layers, sample_batch, step_count, learning_rate, optimizer
    )
    return replace(network, layers=layers)


@cache  # JAX compiles once for each function object
def _build_loss(dilations: tuple[int, ...]) -> Callable[[Any, Any], Any]:
    def compute_loss(layers: Any, batch: Any) -> Any:
        (mean, std), inputs, rows_before, rows_after, labels, weights, offsets = batch
        outputs = run_forward_pass(
            layers, dilations, (inputs - mean) / std, rows_before, rows_after
        )
        return (
            optax.sigmoid_binary_cross_entropy(outputs[:, 0] + offsets, labels) * weights
        ).mean()

    return compute_loss


def minimize_loss[T](
    compute_loss: Callable[[T, Any], Any],
    parameters: T,
    sample_batch: Callable[[], Any],
    step_count: int,
    learning_rate: float,
    optimizer: Any,
) -> T:
    """Descends `compute_loss(parameters, batch)`, with a linear warm-up and decay of the step."""
    state = optimizer.init(parameters)
    for step in range(step_count):
        step_size = learning_rate * min(20 * (step + 1) / step_count, 1) * (1 - step / step_count)
        parameters, state = _update_parameters(
            optimizer, compute_loss, parameters, state, step_size, sample_batch()
        )
    parameters = jax.tree.map(np.asarray, parameters)
    return parameters


@partial(jax.jit, static_argnums=(0, 1))
def _update_parameters(
    optimizer: Any, compute_loss: Any, parameters: Any, state: Any, step_size: float, batch: Any
) -> Any:
    updates, state = optimizer.update(jax.grad(compute_loss)(parameters, batch), state, parameters)
    return jax.tree.map(lambda x, update: x + step_size * update, parameters, updates), state
