"""Trains the link network by DAgger: on the candidates that its own association produces."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tubelet.association.assignment import compute_competition_log_odds, find_mutual_best_pairs
from tubelet.association.linker import LinkCandidates, Linker
from tubelet.association.pixel_features import PIXEL_FEATURE_COUNT
from tubelet.association.tracklets import TrackletEndpoints
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS, PASS_SCHEDULE
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.core.progress import logger
from tubelet.core.segments import Segments, expand_ranges
from tubelet.core.tables import Tubelets
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.training.optimizer import MUON, LayerSpec, fit_network, initialize_network
from tubelet.training.simulation.samples import LinkingSample

LAYER_SPECS = [LayerSpec(128), LayerSpec(64), LayerSpec(32), LayerSpec(1)]
# Early rounds are small, because the policy that they follow is still poor.
SAMPLES_PER_ROUND = [20, 30, 50, 100, 150, *[280] * 9]
REPLAY_ROUND_COUNT = 9
# Most rollouts skip passes that mostly repeat the candidates of others.
SHORT_PASS_SCHEDULE = tuple(PASS_SCHEDULE[index] for index in (0, 1, 2, 3, 4, 7))
LABEL_ROW_COUNT, LABEL_DECAY = 30, 0.92  # an endpoint's identity is a weighted mode of its rows


class LinkExamples(NamedTuple):
    features: Array
    is_positive: Array
    weight: Array
    competition_log_odds: Array


def train_link_network(
    samples: Iterator[LinkingSample], samples_per_round: Sequence[int] = SAMPLES_PER_ROUND
) -> TemporalConvNetwork:
    """Alternates rollouts on new `samples` with fitting on a replay buffer of recent rounds."""
    rng, network, round_count = np.random.default_rng(0), None, len(samples_per_round)
    replay_buffer = deque[LinkExamples]()
    for round_index, sample_count in enumerate(samples_per_round, start=1):
        replay_buffer.append(
            concatenate_examples(
                examples
                for index, sample in enumerate(islice(samples, sample_count))
                for examples in run_rollout(sample, network, rng, is_short=index % 5 > 0)[0]
            )
        )
        while len(replay_buffer) > min(0.65 * round_index + 0.5, REPLAY_ROUND_COUNT):
            replay_buffer.popleft()
        examples = concatenate_examples(replay_buffer)
        network = _fit_examples(
            network or initialize_network(examples.features, LAYER_SPECS),
            examples,
            step_count=(100 + 2 * sample_count) * (6 if round_index == round_count else 1),
            learning_rate=0.012 * (1 - 0.6 * round_index / round_count),
            seed=round_index,
        )
        logger.info(f"Round {round_index} of {round_count}: {len(examples.weight):,} examples")
    assert network
    # Input noise keeps the network from relying on the simulator's exact statistics.
    step_count = min(1200, sum(samples_per_round))
    return _fit_examples(
        network, examples, step_count=step_count, learning_rate=0.004, input_noise=0.25
    )


def _fit_examples(
    network: TemporalConvNetwork, examples: LinkExamples, **options: Any
) -> TemporalConvNetwork:
    return fit_network(
        network,
        examples.features,
        examples.is_positive,
        weights=examples.weight,
        offsets=examples.competition_log_odds,
        window_length=1,
        batch_size=2048,
        optimizer=MUON,
        **options,
    )


def run_rollout(
    sample: LinkingSample,
    network: TemporalConvNetwork | None,
    rng: np.random.Generator,
    is_short: bool = False,
) -> tuple[list[LinkExamples], Tubelets]:
    """Links `sample` with `network`, or with noisy labels if it is None.

    Examples are importance-sampled by their error, so that few easy ones are stored.
    """
    passes = SHORT_PASS_SCHEDULE if is_short else PASS_SCHEDULE
    parameters = replace(DEFAULT_LINK_PARAMETERS, passes=passes)
    linker = Linker(
        sample.detections, sample.times, sample.keyframe_indices, parameters, sample.cues
    )
    examples = []
    for candidates in linker.iterate_candidates():
        a, b = candidates.tail_indices, candidates.head_indices
        features = np.concatenate(list(candidates.iterate_feature_blocks()))
        is_positive = label_candidates(candidates, sample.identity[linker.detection_indices])
        if network:
            log_odds = network.embed_rows(features)[0].astype(float)
        else:
            log_odds = rng.normal(np.where(is_positive, 3, -5), 1.5)
        competition = compute_competition_log_odds(a, b, log_odds)
        weight = compute_candidate_weights(candidates, len(sample.detections))
        error = np.abs(sigmoid(log_odds + competition) - is_positive)
        probability = np.minimum(weight * (2 * error + 0.02), 1)
        rows = np.flatnonzero(rng.random(len(probability)) < probability)
        padding = 0 if sample.cues else PIXEL_FEATURE_COUNT
        stored = np.zeros((len(rows), features.shape[1] + padding), np.float16)
        stored[:, : features.shape[1]] = features[rows]
        weight = (weight / probability)[rows] / 10
        examples.append(LinkExamples(stored, is_positive[rows], weight, competition[rows]))
        linker.join_tracklets(candidates, log_odds)
    return examples, linker.build_tracks()


def compute_candidate_weights(candidates: LinkCandidates, detection_count: int) -> Array:
    """Returns each pair's weight in the loss.

    A link between long tracklets decides the identity of more boxes. Videos have equal weight, so
    an example from a small scene weighs more.
    """
    tracklets, a, b = candidates.tracklets, candidates.tail_indices, candidates.head_indices
    support = np.minimum(tracklets.tails.score_sum[a], tracklets.heads.score_sum[b])
    return support.clip(0.1, 30) ** 0.5 * np.clip((1500 / detection_count) ** 0.4, 1, 4)


def label_candidates(candidates: LinkCandidates, identity: Array) -> Array:
    """Returns a mask of the pairs with one identity and no such pair across a shorter gap."""
    tracklets, a, b = candidates.tracklets, candidates.tail_indices, candidates.head_indices
    tail_identity, head_identity = (
        _find_endpoint_identities(endpoints, identity[tracklets.order])
        for endpoints in (tracklets.tails, tracklets.heads)
    )
    same = np.flatnonzero((tail_identity[a] == head_identity[b]) & (tail_identity[a] >= 0))
    gap = tracklets.heads.keyframe_index[b[same]] - tracklets.tails.keyframe_index[a[same]]
    is_positive = np.zeros(len(a), bool)
    is_positive[same[find_mutual_best_pairs(a[same], b[same], 1 / gap)]] = True
    return is_positive


def _find_endpoint_identities(endpoints: TrackletEndpoints, identity: Array) -> Array:
    length = np.minimum(endpoints.context_length, LABEL_ROW_COUNT)
    endpoint, offset = expand_ranges(np.zeros_like(length), length)
    labels = identity[endpoints.position[endpoint] + endpoints.direction * offset] + 1
    weights = np.where(labels > 0, 1, 0.2) * LABEL_DECAY**offset
    return Segments(endpoint).find_weighted_mode(labels, weights)[0] - 1


def concatenate_examples(parts: Iterable[LinkExamples]) -> LinkExamples:
    return LinkExamples(*map(np.concatenate, zip(*parts, strict=True)))
