"""Finds the videos in a list of files and directories."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from tubelet.config.format_registry import DIRECTORY_FORMATS, FORMAT_SUFFIXES
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import suspend_file_guard
from tubelet.core.filesystem import PathLike
from tubelet.video.image_sequence import IMAGE_SUFFIXES
from tubelet.video.reader import Video

VIDEO_SUFFIXES = (
    ".mp4", ".mov", ".avi", ".mkv", ".m4v", ".mts", ".m2ts", ".ts", ".webm", ".mpg", ".mpeg",
    ".wmv", ".asf", ".3gp", ".gif", ".flv", ".ogv", ".mxf", ".vob", ".mod", ".dv", ".dav", ".h264",
    ".264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m", ".265", ".avc", ".h266", ".266", ".vvc",
    ".ivf", ".obu", ".m1v", ".m2v", ".mpv", ".mpe", ".m2t", ".m2p", ".tod", ".trp", ".3g2", ".3gpp",
    ".f4v", ".qt", ".divx", ".ogm", ".rm", ".rmvb", ".wtv", ".dvr-ms", ".nut", ".mj2", ".insv",
)  # fmt: skip
# A file with any other suffix, or none, is probed. `.lrv` and `.lrf` are a camera's small copies.
_SKIPPED_SUFFIXES = {
    *IMAGE_SUFFIXES,
    *FORMAT_SUFFIXES,
    ".lrv",
    ".lrf",
    ".thm",
    ".heic",
    ".heif",
    ".npy",
}


def is_batch(inputs: Sequence[PathLike], output: PathLike, format: str | None) -> bool:
    """Whether a command asks for a directory of results, rather than one video's tracks."""
    first = Path(inputs[0])
    is_directory_output = os.fspath(output).endswith(("/", os.sep))
    if len(inputs) > 1 or (is_directory_output and (format or "").lower() not in DIRECTORY_FORMATS):
        return True
    if not first.is_dir():
        return False
    videos = _list_videos(first, Path(output))
    if Path(output).suffix.lower() in FORMAT_SUFFIXES:  # images may lie beside their video
        return bool(videos) and videos != [first] and not _contains_image(map(str, first.glob("*")))
    return videos != [first]


def find_videos(inputs: Sequence[PathLike], output: Path) -> dict[Path, Path]:
    """Each video once, with its path relative to the input directory, if there is one input."""
    videos: dict[str, tuple[Path, Path]] = {}
    for input_path in map(Path, inputs):
        for video in _list_videos(input_path, output) if input_path.is_dir() else [input_path]:
            relative_path = video.relative_to(input_path)
            if video == input_path or len(inputs) > 1:
                relative_path = Path(input_path.name, relative_path)
            videos.setdefault(os.path.realpath(video), (video, relative_path))
    if not videos:
        raise TubeletError(f"{', '.join(map(str, inputs)) or 'the list'}: holds no videos")
    return dict(videos.values())


def _list_videos(directory: Path, output: Path) -> list[Path]:
    """Video files at any depth; without any, the image directories. Cameras mix the two."""
    videos: list[Path] = []
    image_directories: list[Path] = []
    unreadable: list[OSError] = []
    visited = {output.resolve()} - {directory.resolve()}
    for parent, subdirectories, files in directory.walk(
        on_error=unreadable.append, follow_symlinks=True
    ):
        if parent.resolve() in visited:  # the results, or a link that leads back
            subdirectories.clear()
            continue
        visited.add(parent.resolve())
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        visible_names = sorted(name for name in files if not name.startswith("."))
        videos += [parent / name for name in visible_names if _is_video_file(parent / name)]
        if _contains_image(visible_names):
            image_directories.append(parent)
    # An unreadable directory is listed too, so that the report shows it as failed.
    return (videos or image_directories) + [Path(error.filename) for error in unreadable]


def _is_video_file(path: Path) -> bool:
    """A known suffix is enough, so that a damaged video is reported and not skipped."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in _SKIPPED_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    try:
        with suspend_file_guard():
            return len(list(Video(path).iterate_frames(0, 2))) == 2
    except TubeletError:
        return False


def _contains_image(names: Iterable[str]) -> bool:
    return any(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in names)
