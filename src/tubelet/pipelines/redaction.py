"""`redact`: detect exhaustively, exempt the kept objects, and expand the rest into regions."""

from dataclasses import dataclass, field, replace

import numpy as np

from tubelet.config.base import list_option_names, resolve_preset
from tubelet.config.model import ModelSettings
from tubelet.config.redact import RedactSettings
from tubelet.config.tracking import DEFAULT_PRESET, KEYFRAME_PRESETS, TrackSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import check_detector_classes, list_unknown_names, match_classes
from tubelet.core.observations import Observations
from tubelet.core.progress import logger
from tubelet.core.protocols import Detector
from tubelet.core.tables import Tubelets
from tubelet.core.threads import limit_blas_threads
from tubelet.detection.loader import ModelSpec, load_detector
from tubelet.pipelines.assembly import assemble_tracks
from tubelet.pipelines.keyframe_tracking import load_track_detector, scan_with_checkpoints
from tubelet.redaction.exemption import find_exempt_rows, find_low_score_rows_on_kept
from tubelet.redaction.exhaustive_detection import DeduplicatingDetector, make_exhaustive
from tubelet.redaction.heads import HeadParameters, compute_head_regions
from tubelet.redaction.outlines import OutlineParameters, compute_outline_regions
from tubelet.redaction.plates import (
    VEHICLE_CLASSES,
    PlateParameters,
    detect_plates,
    select_plate_prompts,
)
from tubelet.redaction.regions import (
    ExtendedTracks,
    RegionParameters,
    extend_tracks,
    split_and_fill_gaps,
)
from tubelet.redaction.selection import find_single_frame_parts, select_redaction_boxes
from tubelet.video.reader import Video

CONTEXT_SECONDS = 2.0  # scanned on each side of the frame range


@dataclass(frozen=True)
class RedactionParameters:
    regions: RegionParameters = field(default_factory=RegionParameters)
    heads: HeadParameters = field(default_factory=HeadParameters)
    outlines: OutlineParameters = field(default_factory=OutlineParameters)
    plates: PlateParameters = field(default_factory=PlateParameters)


DEFAULT_PARAMETERS = RedactionParameters()


@dataclass(frozen=True)
class DetectedObjects:
    """The boxes to redact, as tracks and unlinked boxes, and the frames that start a shot."""

    tracks: Tubelets = field(default_factory=Tubelets.empty)
    shot_boundaries: Array = field(default_factory=lambda: np.empty(0, int))
    decode_error: str = ""


def detect_objects(
    video: Video,
    frame_range: tuple[int, int | None],
    supplied_classes: tuple[str, ...],
    model: ModelSpec,
    settings: RedactSettings,
    parameters: RedactionParameters = DEFAULT_PARAMETERS,
) -> DetectedObjects:
    """Runs the detector on every frame of `frame_range`, and of `CONTEXT_SECONDS` around it."""
    (start, stop), context = frame_range, round(CONTEXT_SECONDS * video.info.fps)
    # Smoothing would move a box away from where the object was detected.
    changes: dict[str, object] = {
        "start": f"{max(start - context, 0)}f",
        "end": stop and f"{stop + context}f",
        "smooth": False,
    }
    for name in settings.explicit_options.intersection(list_option_names(ModelSettings)):
        changes[name] = getattr(settings, name)
    if settings.prompt:
        changes["classes"] = settings.classes
    tracking = make_exhaustive(resolve_preset(KEYFRAME_PRESETS, settings.preset, changes))
    plate_detector: Detector | None = None
    vehicle_classes: tuple[str, ...] = ()
    if select_plate_prompts(settings.prompt):
        detector, plate_detector, vehicle_classes = _load_plate_detectors(model, tracking)
    else:
        detector = load_track_detector(model, tracking)
    _check_detector(detector, video, supplied_classes, settings)
    requested = settings.classes or ("person", *supplied_classes)
    if settings.classes or _has_class(detector.classes, "person"):
        tracking = replace(tracking, classes=(*requested, *vehicle_classes))
    with (
        limit_blas_threads(),
        scan_with_checkpoints(video, DeduplicatingDetector(detector), tracking) as scan,
    ):
        observations, decode_error = scan
        if not observations.is_keyframe.all():
            skipped = observations.frame_indices[~observations.is_keyframe]
            raise RuntimeError(f"frames {skipped} did not reach the detector")
        tracks = assemble_tracks(observations, video.info, tracking)
        # A detector that knows no people, such as one of faces, was chosen for all that it finds.
        if not (settings.classes or _has_class(observations.detections.classes, "person")):
            requested = ()
        selected = select_classes(tracks, observations, requested, settings.min_score)
        if plate_detector and vehicle_classes:
            vehicles = select_classes(
                tracks, observations, vehicle_classes, parameters.plates.min_vehicle_score
            )
            vehicles = split_and_fill_gaps(vehicles, video.info.fps)
            plates = detect_plates(
                vehicles, video, plate_detector, settings.min_score, parameters.plates
            )
            selected = Tubelets.concatenate(
                [selected, plates.replace(id=plates.id + selected.id.max(initial=0))]
            )
    shot_boundaries = observations.frame_indices[observations.is_shot_boundary]
    return DetectedObjects(selected, shot_boundaries, decode_error)


def select_classes(
    tracks: Tubelets, observations: Observations, classes: tuple[str, ...], min_score: float
) -> Tubelets:
    """`select_redaction_boxes` for `classes`, or for every class if it is empty."""
    detections = observations.detections[match_classes(observations.detections, classes)]
    return select_redaction_boxes(tracks[match_classes(tracks, classes)], detections, min_score)


def _load_plate_detectors(
    model: ModelSpec, settings: TrackSettings
) -> tuple[Detector, Detector, tuple[str, ...]]:
    """The detector for the scan, which adds vehicles; that of the prompts; the vehicle classes."""
    from tubelet.detection.combined import CombinedDetector

    base = load_detector(model, replace(settings, prompt=(), classes=settings.model_classes))
    vehicles = tuple(
        name for name in VEHICLE_CLASSES if not base.classes or _has_class(base.classes, name)
    )
    if not vehicles:
        logger.warning("the detector knows no vehicles, so plates are sought in whole frames only")
    prompted = load_detector(
        None, replace(settings, classes=(), model=None, family=None, names=None)
    )
    return (
        CombinedDetector(prompted, base, (*settings.model_classes, *vehicles)),
        prompted,
        vehicles,
    )


def _check_detector(
    detector: Detector, video: Video, supplied_classes: tuple[str, ...], settings: RedactSettings
) -> None:
    size = video.info.width, video.info.height
    input_sizes = {detector.get_input_size(*size, side) for side in (256, 1024)}
    if settings.preset != DEFAULT_PRESET and len(input_sizes) == 1:
        logger.warning(
            "--preset changes nothing: it sets the input size, which this detector fixes"
        )
    if not detector.classes:
        return
    check_detector_classes(settings.classes, (*detector.classes, *supplied_classes))
    for name in list_unknown_names(settings.classes, detector.classes):
        logger.warning(f"the detector knows no {name!r}: only those in the tracks are redacted")


def _has_class(classes: tuple[str, ...], name: str) -> bool:
    return not list_unknown_names([name], classes)


def build_regions(
    detected: DetectedObjects,
    supplied: Tubelets,
    video: Video,
    frame_range: tuple[int, int | None],
    settings: RedactSettings,
    parameters: RedactionParameters = DEFAULT_PARAMETERS,
) -> Tubelets:
    """The regions of `frame_range` that intersect the frame, by frame and not yet clipped."""
    extended = _extend_unkept_tracks(detected, supplied, video, settings, parameters.regions)
    frames = extended.tracks.frame
    extended = extended[(frames >= frame_range[0]) & (frames < (frame_range[1] or np.inf))]
    if settings.shape == "mask":
        regions = compute_outline_regions(
            extended, video, settings.margin, None, parameters.outlines
        )
    elif settings.body_part == "head":
        regions = compute_head_regions(extended, parameters.heads)
    else:
        regions = extended.compute_regions()
    frame_box = np.array([0, 0, video.info.width, video.info.height])
    return regions[boxes.compute_intersection_area(regions.box, frame_box) > 0]


def _extend_unkept_tracks(
    detected: DetectedObjects,
    supplied: Tubelets,
    video: Video,
    settings: RedactSettings,
    parameters: RegionParameters,
) -> ExtendedTracks:
    fps, is_kept = video.info.fps, np.isin(supplied.id, list(settings.keep))
    tracks, kept, listed = (
        split_and_fill_gaps(table.replace(mask=None), fps)
        for table in (detected.tracks, supplied[is_kept], supplied[~is_kept])
    )
    is_part = find_single_frame_parts(tracks) | find_low_score_rows_on_kept(tracks, kept)
    all_tracks = Tubelets.concatenate(
        [tracks, listed.replace(id=listed.id + tracks.id.max(initial=0))]
    )
    return extend_tracks(
        all_tracks.replace(video=video.info),
        detected.shot_boundaries,
        is_exempt=np.r_[find_exempt_rows(tracks, kept, fps), np.zeros(len(listed), bool)],
        is_extended=np.r_[~is_part, np.ones(len(listed), bool)],
        settings=settings,
        parameters=parameters,
    )
