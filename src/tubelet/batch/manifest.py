"""An output directory's manifest: each result's video, cache key and digest."""

import hashlib
import json
import os
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import suspend_file_guard

MANIFEST_NAME = ".tubelet-batch.jsonl"


class BatchManifest:
    """An append-only JSON Lines log, so a kill loses at most a line. The last entry wins."""

    def __init__(self, directory: Path, suffix: str) -> None:
        self._suffix = suffix
        self._directory, self._path = directory, directory / MANIFEST_NAME
        self._lock = threading.Lock()
        self._entries: dict[str, dict[str, Any]] = {}
        with suppress(FileNotFoundError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, LookupError, TypeError):
                    entry = json.loads(line)
                    self._entries[entry["result"]] = entry

    def assign_result_paths(self, relative_paths: Mapping[Path, Path]) -> dict[Path, Path]:
        """Returns each video's result path: its previous one, or one that no other has had."""
        existing_names = {
            (entry["video"], entry["suffix"]): name for name, entry in self._entries.items()
        }
        videos_by_stem = {
            _normalize_name(name.removesuffix(item["suffix"])): item["video"]
            for name, item in self._entries.items()
        }
        stems = {
            video: list(_iterate_stems(video, relative_path))
            for video, relative_path in relative_paths.items()
        }
        request_counts = Counter(
            _normalize_name(stem) for candidates in stems.values() for stem in set(candidates)
        )
        if not self._suffix:  # each result is a directory, which must not contain others
            request_counts.update(
                {
                    _normalize_name(parent.as_posix())
                    for item in relative_paths.values()
                    for parent in item.parents
                }
            )
        results = {}
        for video, candidates in stems.items():
            video_key = self._get_video_key(video)
            if not (name := existing_names.get((video_key, self._suffix))):
                for stem in chain(candidates, (f"{candidates[0]}-{number}" for number in count(1))):
                    normalized = _normalize_name(stem)
                    if (
                        request_counts[normalized] == (stem in candidates)
                        and videos_by_stem.setdefault(normalized, video_key) == video_key
                    ):
                        break
                name = stem + self._suffix
            results[video] = self._directory / name
        return results

    def find_current_entry(
        self, result: Path, cache_key: str | None, field_name: str = "recipe"
    ) -> Mapping[str, Any] | None:
        """Returns the entry of an existing `result` whose field `field_name` is `cache_key`."""
        entry = self._entries.get(self._get_result_key(result), {})
        return (
            entry if cache_key and entry.get(field_name) == cache_key and result.exists() else None
        )

    def check_replaceable(self, result: Path) -> None:
        """Raises `TubeletError` if `result` exists and no batch wrote it, or it was edited."""
        entry = self._entries.get(self._get_result_key(result))
        if result.exists() and entry is None:
            raise TubeletError(f"{result}: no batch wrote this, so it is kept; move it away")
        if result.is_file() and entry and entry.get("digest") not in (None, _hash_file(result)):
            raise TubeletError(f"{result}: it was edited, so it is kept; move it away to redo it")

    def claim_result(self, result: Path, video: Path) -> None:
        """Call before writing `result`, so that a kill in between leaves no unlisted file."""
        self._append_entry(result, video)

    def record_result(
        self, result: Path, video: Path, cache_key: str | None, **values: Any
    ) -> None:
        """Records a written result. The stored name of `cache_key` is "recipe"."""
        stored = {"recipe": cache_key, "digest": _hash_file(result)}
        self._append_entry(result, video, **stored, **values)

    def update_entry(self, result: Path, **values: Any) -> None:
        """Keeps the entry's digest, so that an edited result still counts as edited."""
        self._write_entry(self._entries[self._get_result_key(result)] | values)

    def _append_entry(self, result: Path, video: Path, **values: Any) -> None:
        name, video_key = self._get_result_key(result), self._get_video_key(video)
        self._write_entry({"result": name, "video": video_key, "suffix": self._suffix, **values})

    def _write_entry(self, entry: dict[str, Any]) -> None:
        with self._lock, self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))  # first, in case the last line was truncated
            self._entries[entry["result"]] = entry

    def get_result_stem(self, result: Path) -> str:
        """Returns the path of `result` in the output directory, without its suffix."""
        return self._get_result_key(result).removesuffix(self._suffix)

    def _get_result_key(self, result: Path) -> str:
        return result.relative_to(self._directory).as_posix()

    def _get_video_key(self, video: Path) -> str:
        """Relative, so that videos and results can move together."""
        real = os.path.realpath(video)
        try:
            return os.path.relpath(real, self._directory.resolve())
        except ValueError:  # on another of Windows's drives
            return real


def _iterate_stems(video: Path, relative_path: Path) -> Iterator[str]:
    """Yields result names by preference: a, a.mp4, then with more and more parent directories."""
    absolute = Path(os.path.abspath(video))  # noqa: PTH100 (a link keeps the name it was given)
    for depth in range(len(relative_path.parts) or 1, len(absolute.parts)):
        path = Path(*absolute.parts[-depth:])
        if not video.is_dir():
            yield path.with_suffix("").as_posix()
        yield path.as_posix()


def _normalize_name(name: str) -> str:
    """Maps names that macOS and Windows treat as equal to one string."""
    return unicodedata.normalize("NFC", name).casefold()


def _hash_file(result: Path) -> str | None:
    if not result.is_file():
        return None
    with suspend_file_guard(), result.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
