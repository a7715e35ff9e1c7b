"""Annotation files inside the zip archives that CVAT exports."""

import zipfile
import zlib
from pathlib import Path

from tubelet.config.format_registry import list_zip_members
from tubelet.formats.common import MAX_TRACKS_FILE_BYTES, FormatError


def read_file_or_zip(path: Path, ending: str) -> bytes:
    return read_zip_member(path, ending) if path.suffix.lower() == ".zip" else path.read_bytes()


def read_zip_member(path: Path, ending: str) -> bytes:
    """The content of the only member whose name ends with `ending`."""
    names = [name for name in list_zip_members(path) if name.endswith(ending)]
    if len(names) != 1:
        raise FormatError(f"must hold one file named *{ending}, but holds {len(names)}")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(names[0]).file_size > MAX_TRACKS_FILE_BYTES:
                raise FormatError(
                    f"{names[0]} is larger than the limit of {MAX_TRACKS_FILE_BYTES >> 30} GB"
                )
            return archive.read(names[0])
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise FormatError(f"cannot be unzipped: {error}") from error
