"""Trains the message-passing network by DAgger, on top of a trained link network."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tubelet.association.assignment import compute_competition_log_odds
from tubelet.association.link_graph import (
    MESSAGE_WIDTH,
    ROUND_COUNT,
    GraphParameters,
    LinkGraph,
    build_link_graph,
    refine_log_odds,
    run_message_passing,
)
from tubelet.association.linker import Linker
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS, UNLIMITED_GAP
from tubelet.core.boxes import Array
from tubelet.core.progress import logger
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.training.link_network import compute_candidate_weights, label_candidates
from tubelet.training.optimizer import MUON, minimize_loss
from tubelet.training.simulation.samples import LinkingSample

# isort: split
# `optimizer` reports a missing extra.
import jax
import optax

STATE_WIDTH, HIDDEN_WIDTH = 32, 48
BATCH_EDGE_COUNT = 4096
INPUT_NOISE = 0.2  # the std, relative to that of each feature
# The number of new samples and of optimizer steps in each round.
GRAPH_ROUNDS = [(500, 1500), (1000, 5000)]


class GraphExample(NamedTuple):
    """A `LinkGraph` whose nodes are numbered consecutively, and each edge's label and weight."""

    tails: Array
    heads: Array
    log_odds: Array
    features: Array
    is_positive: Array
    weight: Array


def train_graph_network(
    samples: Iterator[LinkingSample],
    link_network: TemporalConvNetwork,
    rounds: Sequence[tuple[int, int]] = GRAPH_ROUNDS,
) -> GraphParameters:
    """Each round adds rollouts with the last parameters, and fits new ones to all rollouts."""
    parameters, examples = None, list[GraphExample]()
    for sample_count, step_count in rounds:
        for sample in islice(samples, sample_count):
            examples += collect_graph_examples(sample, link_network, parameters)
        parameters = fit_graph_network(examples, step_count)
        logger.info(f"Fitted the graph network to {len(examples):,} graphs")
    assert parameters
    return parameters


def collect_graph_examples(
    sample: LinkingSample, link_network: TemporalConvNetwork, parameters: GraphParameters | None
) -> Iterator[GraphExample]:
    """Links `sample`, without message passing if `parameters` is None."""
    linker = Linker(
        sample.detections,
        sample.times,
        sample.keyframe_indices,
        DEFAULT_LINK_PARAMETERS,
        sample.cues,
    )
    for candidates in linker.iterate_candidates():
        log_odds, embeddings = candidates.apply_network(link_network)
        if candidates.association_pass.max_keyframe_gap == UNLIMITED_GAP:
            a, b = candidates.tail_indices, candidates.head_indices
            graph, pairs = build_link_graph(candidates.tracklets, a, b, log_odds, embeddings)
            nodes = np.unique_inverse(np.array([graph.tails, graph.heads])).inverse_indices
            is_positive = label_candidates(candidates, sample.identity[linker.detection_indices])
            weight = compute_candidate_weights(candidates, len(sample.detections))
            if 0 < len(pairs) <= BATCH_EDGE_COUNT:
                yield GraphExample(
                    nodes[0],
                    nodes[1],
                    graph.log_odds,
                    graph.features.astype(np.float16),
                    is_positive[pairs],
                    weight[pairs].astype(np.float32),
                )
            if parameters:
                log_odds[pairs] = refine_log_odds(parameters, graph)
        linker.join_tracklets(candidates, log_odds)


def fit_graph_network(examples: Sequence[GraphExample], step_count: int) -> GraphParameters:
    rng = np.random.default_rng(0)
    features = np.concatenate([example.features[::16] for example in examples], dtype=np.float32)
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-2

    def sample_batch() -> GraphExample:
        batch = _sample_graphs(examples, rng)
        noise = (rng.random(batch.features.shape, np.float32) - 0.5) * (12**0.5 * INPUT_NOISE)
        return batch._replace(features=(batch.features - mean) / std + noise)

    parameters = _initialize_parameters(len(mean), rng)
    parameters = minimize_loss(_compute_loss, parameters, sample_batch, step_count, 0.008, MUON)
    # The input layer absorbs the standardization.
    weights = parameters["input.weights"] / std[:, None]
    biases = parameters["input.biases"] - mean @ weights
    return parameters | {"input.weights": weights, "input.biases": biases}


def _sample_graphs(examples: Sequence[GraphExample], rng: np.random.Generator) -> GraphExample:
    """Returns the disjoint union of random graphs. The last, which is truncated, has no weight."""
    parts, edge_count = [], 0
    while edge_count < BATCH_EDGE_COUNT:
        example, offset = examples[int(rng.integers(len(examples)))], 2 * edge_count
        parts.append(example._replace(tails=example.tails + offset, heads=example.heads + offset))
        edge_count += len(example.weight)
    parts[-1] = parts[-1]._replace(weight=0 * parts[-1].weight)
    return GraphExample(
        *(np.concatenate(values)[:BATCH_EDGE_COUNT] for values in zip(*parts, strict=True))
    )


def _initialize_parameters(feature_count: int, rng: np.random.Generator) -> dict[str, Array]:
    shapes, parameters = {"input": (feature_count, STATE_WIDTH)}, {}
    for index in range(ROUND_COUNT):
        shapes[f"hidden{index}"] = STATE_WIDTH + 2 + 4 * (MESSAGE_WIDTH + 1), HIDDEN_WIDTH
        shapes[f"output{index}"] = HIDDEN_WIDTH, 1
        if index:
            shapes[f"state{index - 1}"] = HIDDEN_WIDTH, STATE_WIDTH
    for name, (input_count, output_count) in shapes.items():
        std = input_count**-0.5 * (output_count > 1)  # the first result is the link network's
        weights = rng.normal(0, std, (input_count, output_count))
        parameters[f"{name}.weights"] = weights.astype(np.float32)
        parameters[f"{name}.biases"] = np.zeros(output_count, np.float32)
    return parameters


def _compute_loss(parameters: GraphParameters, batch: GraphExample) -> Any:
    def sum_by_node(nodes: Any, values: Any) -> Any:
        return jax.ops.segment_sum(values, nodes, 2 * BATCH_EDGE_COUNT)

    log_odds = run_message_passing(parameters, LinkGraph(*batch[:4]), sum_by_node)
    log_odds += compute_competition_log_odds(batch.tails, batch.heads, log_odds, sum_by_node)
    losses = optax.sigmoid_binary_cross_entropy(log_odds, batch.is_positive)
    return (losses * batch.weight).mean()
