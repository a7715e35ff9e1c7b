"""Resolves the `video` and `concatenate` arguments of a command."""

from collections.abc import Sequence
from pathlib import Path

from tubelet.core.errors import TubeletError
from tubelet.formats.video_discovery import VIDEO_SUFFIXES
from tubelet.video.image_sequence import list_files
from tubelet.video.reader import VideoInput, list_input_paths


def resolve_video_input(video: VideoInput, concatenate: bool) -> VideoInput:
    """Returns the input for `Video`. With `concatenate`, a directory stands for its video files.

    Raises `TubeletError` for several files without `concatenate`, or for `concatenate` without any.
    """
    paths = list_input_paths(video)
    if not concatenate:
        if len(paths) > 1:
            raise TubeletError(
                f"video has {len(paths)} paths: if they are one recording, add --concatenate"
            )
        return video
    if not paths:
        raise TubeletError("--concatenate has no effect without video files")
    return [file for path in paths for file in _expand_directory(path)]


def _expand_directory(path: Path) -> Sequence[Path]:
    if not path.is_dir():
        return [path]
    try:
        files = list_files(path, VIDEO_SUFFIXES)
    except OSError as error:
        raise TubeletError(f"{path}: {error.strerror}") from error
    if not files:
        raise TubeletError(f"{path}: the directory holds no video files to concatenate")
    return files
