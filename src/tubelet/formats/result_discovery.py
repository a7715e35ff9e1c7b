"""Finds the results in a directory, and the video that belongs to each."""

from collections import Counter
from pathlib import Path

from tubelet.config.format_registry import DIRECTORY_FORMATS, is_davis_directory
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import suspend_file_guard
from tubelet.formats.video_discovery import VIDEO_SUFFIXES

PLOT_FILE_NAME = "summary.png"
# In falling priority: beside CSV results, other files are more likely notes than tracks.
_RESULT_SUFFIXES = ((".csv", ".parquet"), (".xml",), (".txt",), (".json",))
_SUMMARY_HEADERS = (
    b"video,",
    b"label,tracks,",
    b"start_s,",
    b"line,",
    b"zone,",
    b"id,label,first_s,",
)


def get_table_file_name(table: str) -> str:
    return f"summary-{table}.csv"


def find_tracks_files(directory: Path, format: str | None) -> list[Path] | None:
    """The tracks files in `directory`, recursively. None if it is itself one set of tracks."""
    is_dataset = format in DIRECTORY_FORMATS or any(
        (directory / candidate).exists() for candidate in ("gt.txt", "data.yaml")
    )
    if not directory.is_dir() or is_dataset or is_davis_directory(directory):
        return None
    files = [
        path for path in sorted(directory.rglob("*")) if not _is_hidden(path.relative_to(directory))
    ]
    for suffixes in _RESULT_SUFFIXES:
        matches = [
            candidate
            for candidate in files
            if candidate.suffix.lower() in suffixes and not _is_summary(candidate)
        ]
        for stem, count in Counter(candidate.with_suffix("") for candidate in matches).items():
            if count > 1:
                raise TubeletError(f"{stem}: has {count} results, which would count it twice")
        if matches:
            return matches
    raise TubeletError(f"{directory}: the directory holds no tracks files")


def find_sibling_video(result: Path) -> Path | None:
    """For clip.csv or clip.mp4.csv, that is clip.mp4 or the like."""
    suffixes = (*VIDEO_SUFFIXES, *map(str.upper, VIDEO_SUFFIXES))
    names = [result.stem + suffix for suffix in suffixes]
    if result.stem.endswith(suffixes):
        names.insert(0, result.stem)
    return next(
        (result.parent / candidate for candidate in names if (result.parent / candidate).is_file()),
        None,
    )


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _is_summary(path: Path) -> bool:
    try:
        with suspend_file_guard(), path.open("rb") as file:
            header = file.readline(4096)
    except OSError:
        return False  # Loading it will say why.
    return header.startswith((*_SUMMARY_HEADERS, b"time_s,frame,")) and b"x1" not in header
