"""The file names of a video that is a directory of images."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from tubelet.core.tables import VideoInfo


def list_image_names(video: VideoInfo) -> list[str]:
    """In frame order; empty unless `video.path` is a directory."""
    if not (video.path and Path(video.path).is_dir()):
        return []
    from tubelet.video.image_sequence import list_images

    return [path.name for path in list_images(Path(video.path))]


def match_image_names(names: Sequence[str], video: VideoInfo) -> list[int] | None:
    """The frame index of each name, if all are distinct images in the directory `video.path`."""
    if not (frames := {name: index for index, name in enumerate(list_image_names(video))}):
        return None
    base_names = [PureWindowsPath(name).name for name in names]  # splits at / and at \
    if len(frames.keys() & base_names) < len(names):
        return None
    return [frames[name] for name in base_names]
