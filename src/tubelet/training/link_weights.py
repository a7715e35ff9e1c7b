"""Rebuilds the linker's four networks from simulated scenes.

python -m tubelet.training.link_weights src/tubelet/networks/weights
"""

import logging
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from itertools import count, islice
from pathlib import Path

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.filesystem import check_output, write_atomically
from tubelet.core.progress import logger
from tubelet.training.link_graph_network import GRAPH_ROUNDS, train_graph_network
from tubelet.training.link_network import SAMPLES_PER_ROUND, train_link_network
from tubelet.training.rescoring_network import train_rescorer
from tubelet.training.simulation.samples import LinkingSample, generate_sample
from tubelet.training.smoothing_network import train_smoother


def rebuild_link_weights(output_directory: Path, training_scale: float = 1) -> None:
    """`training_scale` scales the amount of training. The shipped weights have 1."""

    def scale_count(amount: int) -> int:
        return max(round(amount * training_scale), 1)

    def save_arrays(arrays: Mapping[str, Array], name: str) -> None:
        with write_atomically(output_directory / f"{name}.npz") as temporary_path:
            np.savez(temporary_path, allow_pickle=False, **arrays)
        logger.info(f"Wrote {output_directory / name}.npz")

    check_output(output_directory / "link.npz")
    link_network = train_link_network(
        generate_samples(0),
        [scale_count(size) for size in SAMPLES_PER_ROUND[: scale_count(len(SAMPLES_PER_ROUND))]],
    )
    save_arrays(link_network.to_arrays(), "link")
    rounds = [(scale_count(samples), scale_count(steps)) for samples, steps in GRAPH_ROUNDS]
    save_arrays(train_graph_network(generate_samples(3), link_network, rounds), "link_graph")
    sample_count, step_count = scale_count(500), scale_count(4000)
    rescorer = train_rescorer(islice(generate_samples(1), sample_count), link_network, step_count)
    save_arrays(rescorer.to_arrays(), "rescore")
    smoother = train_smoother(islice(generate_samples(2), sample_count), step_count)
    save_arrays(smoother.to_arrays(), "smooth")


def generate_samples(seed: int) -> Iterator[LinkingSample]:
    return (generate_sample(seed, index) for index in count())


if __name__ == "__main__":
    parser = ArgumentParser(description="Rebuilds the linker's weights.")
    parser.add_argument("output_directory", type=Path)
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    rebuild_link_weights(parser.parse_args().output_directory)
