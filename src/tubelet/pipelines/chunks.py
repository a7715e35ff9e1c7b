"""A long video is scanned in independent chunks, so that work can be resumed or distributed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from tubelet.config.scanning import ScanSettings
from tubelet.core.boxes import Array
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.observations import Observations
from tubelet.core.protocols import Detector
from tubelet.propagation.chunk_reader import ChunkReader
from tubelet.propagation.joining import join_observations
from tubelet.propagation.keyframe_sources import create_detector_source
from tubelet.propagation.scanner import scan_frames
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.reader import Video

CHUNK_FRAME_COUNT = 1500

# Start and stop. Each range starts on the last frame of the previous one.
type FrameRange = tuple[int, int | None]
# The arrays of `DecodeErrors`, and those of `Observations` if the chunk had frames.
type ChunkArrays = dict[str, Array]
# Yields one chunk for each range, in order.
type ChunkScanner = Callable[[Sequence[FrameRange]], Iterable[ChunkArrays]]


def split_frame_range(start: int, stop: int | None, expected_stop: int) -> list[FrameRange]:
    """The last range runs to `stop`, however far that is: a file's frame count may be wrong."""
    starts = range(start, max(expected_stop - 1, start + 1), CHUNK_FRAME_COUNT)
    return [(first, first + CHUNK_FRAME_COUNT + 1) for first in starts[:-1]] + [(starts[-1], stop)]


def scan_chunks(
    video: Video,
    detector: Detector,
    settings: ScanSettings,
    ranges: Sequence[FrameRange],
    count_frame: Callable[[], object],
) -> Iterator[ChunkArrays]:
    """Scans consecutive `ranges` in one pass of the decoder, with a callback for each frame."""
    source = create_detector_source(video, detector, settings)
    reader = ChunkReader(video, ranges[0][0], ranges[-1][1], skips_static=settings.skip_still)
    for _, stop in ranges:
        observations = scan_frames(reader.iterate_chunk(stop, count_frame), source, settings)
        yield video.decode_errors.to_arrays() | (observations.to_arrays() if observations else {})


def scan_one_chunk(
    detector: Detector,
    video: Video,
    settings: ScanSettings,
    frame_range: FrameRange,
    count_frame: Callable[[], object] = lambda: None,
) -> tuple[ChunkArrays, int | None]:
    """Returns the chunk, and the video's frame count if the chunk reached its end."""
    estimate = video.info.frame_count
    (chunk,) = scan_chunks(video, detector, settings, [frame_range], count_frame)
    is_counted = frame_range[1] is None or video.info.frame_count != estimate
    return chunk, video.info.frame_count if is_counted else None


def record_frame_count(
    video: Video, results: Iterable[tuple[ChunkArrays, int | None]]
) -> Iterator[ChunkArrays]:
    """Yields the chunks that `scan_one_chunk` gave for copies of `video`, and updates its count."""
    for chunk, frame_count in results:
        if frame_count is not None:
            video.set_frame_count(frame_count)
        yield chunk


def collect_chunks(
    ranges: Sequence[FrameRange], scanner: ChunkScanner, store: CheckpointStore | None
) -> tuple[Observations | None, DecodeErrors]:
    """Joins all chunks. Only those without a checkpoint in `store` are scanned."""
    chunks: list[ChunkArrays] = []
    while (
        store and len(chunks) < len(ranges) and (chunk := store.load_checkpoint(str(len(chunks))))
    ):
        chunks.append(chunk)
    if len(chunks) < len(ranges):
        for chunk in scanner(ranges[len(chunks) :]):
            if store and len(ranges) > 1:
                store.save_checkpoint(str(len(chunks)), chunk)
            chunks.append(chunk)
            if len(chunk.get("frame_indices", ())) < 2:
                break  # past the real end: a truncated file's header may promise hours more
    errors = reduce(or_, map(DecodeErrors.from_arrays, chunks), DecodeErrors())
    segments = [Observations.from_arrays(chunk) for chunk in chunks if "frame_indices" in chunk]
    return join_observations(segments) if segments else None, errors
