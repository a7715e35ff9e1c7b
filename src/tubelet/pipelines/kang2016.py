"""`--preset kang2016`: tubelet proposal, max-pooling and rescoring (Kang et al. 2016)."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tubelet.config.kang2016 import Kang2016Settings
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.errors import DamagedVideoError
from tubelet.core.filesystem import check_output
from tubelet.core.protocols import Detector
from tubelet.core.scored_tubelet import TubeletSeries
from tubelet.core.tables import Tubelets
from tubelet.core.threads import count_usable_cores
from tubelet.core.track_ops import select_tracks
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.detection.few_shot.model import FrozenNetworks
from tubelet.detection.few_shot.model_file import deserialize_model, serialize_model
from tubelet.detection.selective_search import run_selective_search
from tubelet.fitting.parameters import FitParameters, PseudoLabelParameters
from tubelet.fitting.pseudo_labels import fit_model_to_detections, sample_detections
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.pipelines.kang_steps import Arrays, KangSteps, load_or_compute
from tubelet.postprocessing.kang_rescoring import load_shared_tcn, rescore_with_tcn
from tubelet.postprocessing.max_pooling import merge_tubelet_variants
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Video

# SVMs fitted to one video see its objects at every scale and against every background that they
# will meet, so they need fewer and milder augmented views than `train` uses. Max-pooling selects
# boxes by margin alone, so a poorly localized box must be a negative.
PER_VIDEO_LABELING = PseudoLabelParameters(sampling_interval=0.33)
PER_VIDEO_FIT = FitParameters(
    distant_object_scale_ratio=0.7,
    crop_count=144,
    shared_boxes_per_crop=5,
    pasted_image_count=0,
    group_count=0,
    crowded_label_weight=1,
    window_view_count=80,
    low_resolution_fraction=0.1,
    new_background_fraction=0,
    min_positive_iou=0.7,
    max_negative_iou=0.5,
    max_mining_images=6,
    hard_window_count=60,
    crop_svm_c=6,
    clutter_image_count=1,
    unseen_view_margin=0,
)


def track_kang_video(
    video: Video,
    detector: Detector,
    settings: Kang2016Settings,
    store: Callable[[Tubelets], object] | None = None,
) -> Tubelets:
    """Tracks the objects in `video`, resuming from the checkpoints of an interrupted run.

    A `detector` that is not a few-shot model only supplies the labels for the SVMs. `store` gets
    the result before the checkpoints are deleted. Raises `DamagedVideoError`, with the result, if
    the video had decode errors.
    """
    segment, checkpoints = VideoSegment(video, settings), None
    if settings.score_plots:
        check_output(settings.score_plots, video.paths, is_directory=True)
    if detector.fingerprint:
        checkpoints = CheckpointStore("kang2016", video.fingerprint, detector.fingerprint, settings)
    series = TubeletSeries.empty(classes=detector.classes or Tubelets.classes)
    if few_shot := _obtain_few_shot_detector(segment, detector, settings, checkpoints):
        steps = KangSteps.from_detector(segment, settings, few_shot, checkpoints)
        variants = steps.build_tubelet_variants()
        if settings.tcn:
            weights = few_shot.model.tcn_weights
            tcns = {name: TemporalConvNetwork.from_arrays(weights[name]) for name in weights}
            variants = [rescore_with_tcn(variant, tcns, load_shared_tcn()) for variant in variants]
        merged = merge_tubelet_variants(variants, settings.final_iou)
        series = select_tracks(merged, settings.min_score)
    columns = {name: series.columns[name] for name in Tubelets.empty().columns}
    tracks = Tubelets(**columns, classes=series.classes, video=video.info)
    if store:
        store(tracks)
    if settings.score_plots:
        _save_score_plots(
            series, Path(settings.score_plots), settings.plot_prefix or video.path.stem
        )
    if checkpoints:
        checkpoints.delete_checkpoints()
    if message := segment.decode_errors.format_message(video.path):
        raise DamagedVideoError(message, tracks)
    return tracks


def _obtain_few_shot_detector(
    segment: VideoSegment,
    detector: Detector,
    settings: Kang2016Settings,
    checkpoints: CheckpointStore | None,
) -> FewShotDetector | None:
    """Returns `detector` itself or SVMs fitted to its boxes; None if it finds no class."""
    if isinstance(detector, FewShotDetector):
        return detector

    def fit_model() -> Arrays:
        model = fit_model_to_detections(
            segment,
            sample_detections(segment, detector, PER_VIDEO_LABELING),
            settings.classes,
            PER_VIDEO_LABELING,
            PER_VIDEO_FIT,
            partial(run_selective_search, long_side=settings.proposal_side),
        )
        arrays, metadata = serialize_model(model) if model else ({}, {})
        return arrays | {key: np.array(text) for key, text in metadata.items()}

    if not (contents := load_or_compute(checkpoints, segment, "model", fit_model)):
        return None
    arrays = {key: array for key, array in contents.items() if array.ndim}
    return FewShotDetector(
        deserialize_model(arrays, contents), FrozenNetworks(count_usable_cores())
    )


def _save_score_plots(series: TubeletSeries, directory: Path, prefix: str) -> None:
    from tubelet.visualization.plots.scores import save_score_plot

    (directory / prefix).parent.mkdir(parents=True, exist_ok=True)
    for track_id, track in series.by_track():
        title = f"{prefix}: {track.label[0]} {track_id}"
        save_score_plot(
            track.frame, track.score_curves, title, directory / f"{prefix}-{track_id}.png"
        )
