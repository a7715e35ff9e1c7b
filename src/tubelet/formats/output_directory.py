"""Replaces an output directory only if it is an earlier output that has not been modified."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import register_output, suspend_file_guard
from tubelet.core.filesystem import PathLike, copy_permissions

MANIFEST_NAME = ".tubelet-files"
# These are copied into the new output. A trainer's `labels.cache` is not: it would be stale.
_FILE_MANAGER_FILES = (".DS_Store", "Thumbs.db")


def check_directory_replaceable(directory: Path, inputs: Iterable[PathLike]) -> None:
    """Raises `TubeletError` if `directory` holds any of `inputs`, or a file not in its manifest."""
    if any(Path(source).resolve().is_relative_to(directory.resolve()) for source in inputs):
        raise TubeletError(f"{directory}: the output would replace an input")
    manifest = directory / MANIFEST_NAME
    with suspend_file_guard():
        entries = set(manifest.read_bytes().splitlines()) if manifest.is_file() else set()
    for path, entry in _list_entries(directory):
        register_output(directory / path)
        is_davis_output = len(path.parts) == 1 and _is_unmodified_mask_image(directory / path)
        if entry not in entries and not is_davis_output:
            raise TubeletError(
                f"{directory}: cannot replace it, as {path} in it is not as tubelet wrote it: "
                "move that file away, or name a new directory"
            )


def _is_unmodified_mask_image(path: Path) -> bool:
    from tubelet.formats.davis import is_unmodified_output

    with suspend_file_guard():
        return path.suffix == ".png" and is_unmodified_output(path)


def finalize_output_directory(temporary_path: Path, directory: Path, format: str) -> None:
    """Writes the manifest in `temporary_path`, and moves the earlier output beside it."""
    if format != "davis":  # its readers would take the manifest for a frame
        entries = [entry for _, entry in _list_entries(temporary_path)]
        (temporary_path / MANIFEST_NAME).write_bytes(b"\n".join(entries))
    check_directory_replaceable(directory, ())
    if directory.exists():
        _copy_unlisted_items(directory, temporary_path)
        copy_permissions(directory, temporary_path)
        directory.resolve().rename(
            temporary_path.with_name("earlier" if temporary_path.name != "earlier" else "old")
        )


def _list_entries(directory: Path) -> Iterator[tuple[Path, bytes]]:
    """Each file's relative path, with its line in the manifest."""
    for parent, _, names in directory.walk(on_error=_raise_if_unreadable):
        for name in names:
            path = parent.relative_to(directory) / name
            if path != Path(MANIFEST_NAME) and name not in _FILE_MANAGER_FILES:
                yield path, b"%d %b" % ((parent / name).lstat().st_mtime_ns, bytes(path))


def _raise_if_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise TubeletError(f"{error.filename}: cannot replace it: {error.strerror}") from error


def _copy_unlisted_items(source: Path, destination: Path) -> None:
    """Keeps what no manifest lists: empty directories and the files of file managers."""
    for parent, directories, names in source.walk():
        kept_names = [name for name in names if name in _FILE_MANAGER_FILES]
        if kept_names or not (directories or names):
            target = destination / parent.relative_to(source)
            target.mkdir(parents=True, exist_ok=True)
            for name in kept_names:
                shutil.copy2(parent / name, target / name, follow_symlinks=False)
