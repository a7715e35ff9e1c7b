"""Opens and validates the labeled clips of `train`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tubelet.config.base import check_argument
from tubelet.config.format_registry import FORMAT_SUFFIXES
from tubelet.core import boxes
from tubelet.core.class_names import check_classes, match_classes
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.fitting.examples import partition_by_classes
from tubelet.formats import GroundTruthSequence, load_ground_truth
from tubelet.formats.arguments import coerce_tracks, is_path
from tubelet.formats.io import find_ground_truth_file
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.video.reader import Video

type ClipSpec = PathLike | tuple[PathLike, PathLike | Tubelets]

MIN_FRAMES_PER_CLASS = 5
MIN_BOX_SIDE = 3  # pixels
MAX_CLASSES = 100
MAX_OUT_OF_BOUNDS_FRACTION = 0.2  # of the boxes, which may lie mostly outside the frame


@dataclass(frozen=True)
class LabeledClip:
    video: Video
    labels: Tubelets
    ignored: Tubelets  # neither objects nor background
    labels_path: Path | None
    name: str = "labels"  # for messages
    other_class_labels: Tubelets = field(default_factory=Tubelets.empty)  # used as negatives


def open_clips(
    specs: Iterable[ClipSpec], classes: Sequence[str] = (), format: str | None = None
) -> list[LabeledClip]:
    """Opens the clips that have usable boxes of `classes`, with the same class ids in all.

    Raises `TubeletError` if labels do not fit their video, or if a class has too few.
    """
    clips = [_select_usable_labels(_open_clip(*pair, format)) for pair in _iterate_pairs(specs)]
    if not clips:
        raise TubeletError("clips is empty: name a clip directory, or a video and its tracks")
    if format is not None and not any(clip.labels_path for clip in clips):
        raise TubeletError(f"format={format!r} has no effect, as no labels are read from a file")
    all_labels = Tubelets.concatenate([clip.labels for clip in clips])
    check_classes(classes, list(dict.fromkeys(all_labels.label)))
    names = tuple(dict.fromkeys(all_labels.label[match_classes(all_labels, classes)]))
    if len(names) > MAX_CLASSES:
        raise TubeletError(
            f"{clips[0].name}: {len(names)} classes, but a model holds at most "
            f"{MAX_CLASSES}: choose some with --classes"
        )
    clips = [_select_classes(clip, names) for clip in clips]
    for k, name in enumerate(names):
        count = sum(len(np.unique(clip.labels.frame[clip.labels.class_id == k])) for clip in clips)
        if count < MIN_FRAMES_PER_CLASS:
            source = next(clip.name for clip in clips if k in clip.labels.class_id)
            hint = ", or leave it out with --classes" * (len(names) > 1)
            raise TubeletError(
                f"{source}: {name!r} is labeled on {count} frame{'s' * (count > 1)}, but needs "
                f"{MIN_FRAMES_PER_CLASS} or more: `tubelet follow` makes them from one box{hint}"
            )
    return [clip for clip in clips if len(clip.labels)]


def _iterate_pairs(
    specs: Iterable[ClipSpec],
) -> Iterator[tuple[PathLike | None, PathLike | Tubelets]]:
    """Yields each clip's video, or None for a clip directory, and its labels."""
    items = iter(specs)
    for item in items:
        if isinstance(item, tuple | list) and len(item) == 2:
            yield item[0], item[1]
            continue
        check_argument("a clip that is not a (video, labels) pair", item, str)
        path = Path(item)
        if not path.exists():
            raise TubeletError(f"{path}: No such file or directory")
        if find_ground_truth_file(path) != path:
            yield None, path
        elif path.suffix.lower() in FORMAT_SUFFIXES:
            raise TubeletError(f"{path}: name the video first, then its tracks")
        else:
            labels = next(items, None)
            if labels is None or isinstance(labels, tuple):
                raise TubeletError(
                    f"{path}: has no labels: name its tracks file after it, or a directory with "
                    "video.mp4, gt.txt and labels.txt"
                )
            yield path, labels


def _open_clip(
    path: PathLike | None, labels: PathLike | Tubelets, format: str | None
) -> LabeledClip:
    check_argument("a clip's video", path, str | None)
    labels = labels if is_path(labels) else coerce_tracks(labels, "labels")
    video = None if path is None else Video(path)
    if isinstance(labels, Tubelets):
        clip, source = GroundTruthSequence(labels, Tubelets.empty(), None), None
    else:
        info = video.info if video else None
        clip, source = (
            load_ground_truth(labels, format, video=info, fill_metadata=False),
            Path(labels),
        )
    if not video:
        if not clip.video_path:
            raise TubeletError(f"{labels}: no video.mp4 is with these labels: name the video first")
        video = Video(clip.video_path)
    name = str(source or f"the labels of {video.path}")
    tracks, video = match_tracks_to_video(clip.tracks, video, name=name)
    if clip.annotated_frames is not None:  # elsewhere a box is only a tool's interpolation
        tracks = tracks[np.isin(tracks.frame, clip.annotated_frames)]
    return LabeledClip(video, tracks, clip.ignored, source, name)


def _select_usable_labels(clip: LabeledClip) -> LabeledClip:
    """Clips the labels to the frame, and ignores those of occluded or tiny objects."""
    video, labels = clip.video, clip.labels[clip.labels.in_view]
    width, height = video.info.width, video.info.height
    prefix = f"{clip.name}: the labels do not fit {video.path}"
    if not len(labels):
        raise TubeletError(f"{clip.name}: has no box of an object in view")
    clipped = boxes.clip_boxes(labels.box, width, height)
    is_out_of_bounds = ~(boxes.compute_box_area(clipped) >= boxes.compute_box_area(labels.box) / 2)
    if is_out_of_bounds.mean() > MAX_OUT_OF_BOUNDS_FRACTION:
        raise TubeletError(
            f"{prefix}: {is_out_of_bounds.sum()} of {len(labels)} boxes lie mostly "
            f"outside its {width} x {height} pixels"
        )
    is_usable = ~is_out_of_bounds & (boxes.compute_box_size(clipped).min(axis=1) >= MIN_BOX_SIDE)
    if not is_usable.any():
        raise TubeletError(
            f"{prefix}: boxes must be in pixels, and at least {MIN_BOX_SIDE} wide and high"
        )
    ignored = Tubelets.concatenate(
        [clip.ignored, clip.labels[~clip.labels.in_view], labels[~is_usable]]
    )
    return replace(
        clip, labels=labels.replace(box=clipped, video=video.info)[is_usable], ignored=ignored
    )


def _select_classes(clip: LabeledClip, names: tuple[str, ...]) -> LabeledClip:
    labels, others = partition_by_classes(clip.labels, names)
    return replace(clip, labels=labels, other_class_labels=others)
