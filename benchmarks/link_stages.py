"""HOTA of `link` on sets of public detections, as each stage is added to those before it."""

from pathlib import Path

import tubelet
from benchmarks.support.datasets import SEQUENCES_HELP, SequenceSet
from benchmarks.support.tables import MarkdownTable, Score
from tubelet.api.link_arguments import compute_frame_times, read_detections
from tubelet.association.assignment import find_chain_roots, link_by_overlap
from tubelet.association.linker import associate_detections
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS
from tubelet.config.linking import LinkSettings
from tubelet.core.track_ops import select_tracks
from tubelet.pipelines.detection_linking import calibrate_detections, infer_keyframe_indices
from tubelet.postprocessing.refinement import refine_tracks

HAS_SCORES = True


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=SEQUENCES_HELP)


def run_stages(path):
    """The tracks after each stage, by its label."""
    settings, detections = LinkSettings(), read_detections(path, None, None)
    times, _ = compute_frame_times(detections, None, str(path))
    keyframe_indices = infer_keyframe_indices(detections.frame)
    parameters = DEFAULT_LINK_PARAMETERS
    calibrated = calibrate_detections(detections, keyframe_indices, parameters)
    linked, _ = associate_detections(calibrated, times, keyframe_indices, parameters)
    confident = linked[linked.score >= settings.min_score]
    previous_rows, _ = link_by_overlap(confident.box, confident.frame)
    results = {
        "Links by overlap alone": confident.replace(id=find_chain_roots(previous_rows)),
        "Learned links": linked,
        "Gaps filled": refine_tracks(linked, times, smooth=False),
        "Boxes smoothed": refine_tracks(linked, times, smooth=True),
    }
    results = {name: select_tracks(tracks, settings.min_score) for name, tracks in results.items()}
    return results | {"Default": tubelet.link(path)}


def run(args):
    sets = [SequenceSet(directory) for directory in args.directories]
    results = {sequences: list(map(run_stages, sequences.detection_files)) for sequences in sets}
    table = MarkdownTable("Stage", *(sequences.label for sequences in sets))
    for stage in results[sets[0]][0]:
        cells = (
            Score(sequences.compute_hota([tracks[stage] for tracks in results[sequences]]))
            for sequences in sets
        )
        table.print_row(stage, *cells)
