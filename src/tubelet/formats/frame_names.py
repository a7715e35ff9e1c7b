"""Frame indices for formats that store one annotation file per image."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tubelet.core.tables import VideoInfo
from tubelet.formats.image_names import list_image_names


def list_image_stems(video: VideoInfo) -> list[str]:
    """Each frame's file stem. Empty unless `video` is an image directory with unique stems."""
    stems = [Path(name).stem for name in list_image_names(video)]
    return stems if max(Counter(stems).values(), default=1) == 1 else []


def match_image_stems(stems: Sequence[str], video: VideoInfo) -> list[int] | None:
    """The frame index of each of `stems`, if all of them name images of `video`."""
    indices = {stem: index for index, stem in enumerate(list_image_stems(video))}
    return [indices[stem] for stem in stems] if indices.keys() >= set(stems) else None
