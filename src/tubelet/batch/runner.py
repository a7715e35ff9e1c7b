"""Tracks one video of a batch, unless the manifest lists an up-to-date result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from tubelet.batch.cache_key import CacheKeys
from tubelet.batch.manifest import BatchManifest
from tubelet.config.format_registry import DIRECTORY_FORMATS, FORMAT_SUFFIXES
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.tracking import TrackSettings
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.progress import logger
from tubelet.core.tables import Tubelets
from tubelet.formats import check_writable, save
from tubelet.video.reader import Video

RESULT_SUFFIXES = {name: suffix for suffix, name in FORMAT_SUFFIXES.items()} | {
    "label-studio": ".json",
    "kitti": ".txt",
    "otb": ".txt",
    **dict.fromkeys(DIRECTORY_FORMATS, ""),
}

# Takes a video, its settings, and a callback that saves the tracks before checkpoints are deleted.
type TrackFunction = Callable[[Video, Any, Callable[[Tubelets], None]], Tubelets]


@dataclass(frozen=True)
class BatchOutcome:
    """A damaged video has a result for the frames that decode; a failed one has no new result."""

    video: Path
    result: Path
    status: Literal["tracked", "skipped", "damaged", "failed"]
    problem: str = ""


@contextmanager
def open_manifest(directory: Path, suffix: str) -> Iterator[BatchManifest]:
    """Creates and locks `directory`, and yields its manifest. Results end in `suffix`."""
    with ExitStack() as stack:
        try:
            directory.mkdir(exist_ok=True)
            stack.enter_context(FileLock(directory / ".tubelet-batch.lock", blocking=False))
            manifest = BatchManifest(directory, suffix)
        except Timeout as error:
            raise TubeletError(f"{directory}: another run is writing results here") from error
        except OSError as error:
            raise TubeletError(f"{directory}: cannot write: {error.strerror}") from error
        yield manifest


@dataclass(frozen=True)
class BatchJob:
    tracker: TrackFunction
    cache_keys: CacheKeys
    settings: TrackSettings | Kang2016Settings
    format: str
    manifest: BatchManifest

    def try_track_video(self, path: Path, result: Path) -> BatchOutcome:
        """Tracks the video `path` into `result`. Any error becomes a "failed" outcome."""
        try:
            return self._track_video(path, result)
        except TubeletError as error:
            problem = str(error)
        except Exception as error:  # whatever one file provokes, the batch continues
            logger.debug("%s failed", path, exc_info=True)
            problem = f"{type(error).__name__}: {error}"
        message = problem if str(path) in problem else f"{path}: {problem}"
        return BatchOutcome(path, result, "failed", message)

    def _track_video(self, path: Path, result: Path) -> BatchOutcome:
        video = Video(path, self.settings.fps, fps_is_fallback=True)
        # The quick fingerprint saves a rerun from reading every finished video.
        quick_fingerprint = video.quick_fingerprint
        cache_key = self.cache_keys.compute_key(quick_fingerprint)
        v1_key = self.cache_keys.compute_v1_key(quick_fingerprint)
        entry = self.manifest.find_current_entry(
            result, cache_key
        ) or self.manifest.find_current_entry(result, v1_key)
        if entry and "content_recipe" in entry:
            content_key = entry["content_recipe"]
        else:
            content_key = self.cache_keys.compute_key(video.fingerprint)
            if entry and video.source.crop:  # such an old result is in uncropped coordinates
                entry = None
            if entry := entry or self.manifest.find_current_entry(
                result, content_key, "content_recipe"
            ):
                self.manifest.update_entry(result, recipe=cache_key, content_recipe=content_key)
        if entry:
            return BatchOutcome(
                path, result, "damaged" if entry["damage"] else "skipped", entry["damage"]
            )
        self.manifest.check_replaceable(result)
        result.parent.mkdir(parents=True, exist_ok=True)
        check_writable(result, self.format, [path])

        def save_result(tracks: Tubelets) -> None:
            self.manifest.check_replaceable(result)
            self.manifest.claim_result(result, path)
            try:
                save(tracks, result, self.format)
            except BaseException:  # the digest protects later edits of an earlier result
                self.manifest.record_result(result, path, None)
                raise

        settings, decode_error_message = self.settings, ""
        if isinstance(settings, Kang2016Settings):  # videos of one name share no plot
            settings = replace(settings, plot_prefix=self.manifest.get_result_stem(result))
        try:
            self.tracker(video, settings, save_result)
        except DamagedVideoError as error:
            decode_error_message = str(error)
        self.manifest.record_result(
            result, path, cache_key, content_recipe=content_key, damage=decode_error_message
        )
        return BatchOutcome(
            path, result, "damaged" if decode_error_message else "tracked", decode_error_message
        )
