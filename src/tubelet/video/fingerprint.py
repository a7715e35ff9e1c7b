"""Digests that identify a video's files."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

from tubelet.core.errors import TubeletError

# Files up to the product of these, 128 MiB, are hashed whole.
_BLOCK_COUNT, _BLOCK_BYTES = 128, 2**20
_QUICK_BLOCK_COUNT, _QUICK_BLOCK_BYTES = 16, 2**16


def compute_fingerprint(files: Sequence[Path], fps: float | None) -> str:
    """Hashes names, sizes, modification times and content, but no owner, mode or change time."""
    digest, offsets = hashlib.sha256(repr(fps).encode()), [0]
    try:
        for file in files:
            status = file.stat()
            digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode())
            offsets.append(offsets[-1] + status.st_size)
        for block in _sample_blocks(files, offsets):
            digest.update(block)
    except OSError as error:
        raise TubeletError(f"{error.filename or files[0]}: {error.strerror}") from error
    return digest.hexdigest()


def compute_quick_fingerprint(files: Sequence[Path], fps: float | None) -> str:
    """Reads at most 1 MiB. Equal values mean equal content, but `chmod` changes the value too.

    Batch manifests store it, so the formula must not change.
    """
    digest = hashlib.sha256(repr(fps).encode())
    try:
        for file in files:
            status = file.stat()
            metadata = (file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            digest.update(repr(metadata).encode())
        with file.open("rb") as stream:
            for index in range(_QUICK_BLOCK_COUNT):
                stream.seek(status.st_size * index // _QUICK_BLOCK_COUNT)
                digest.update(stream.read(_QUICK_BLOCK_BYTES))
    except OSError as error:
        raise TubeletError(f"{error.filename or files[0]}: {error.strerror}") from error
    return digest.hexdigest()


def _sample_blocks(files: Sequence[Path], offsets: list[int]) -> Iterator[bytes]:
    """Evenly spaced blocks of the concatenated `files`, from the first byte to the last."""
    total_bytes = offsets[-1]
    stride = max((total_bytes - _BLOCK_BYTES) / (_BLOCK_COUNT - 1), _BLOCK_BYTES)
    for block_index in range(_BLOCK_COUNT):
        position = round(block_index * stride)
        end = min(position + _BLOCK_BYTES, total_bytes)
        while position < end:
            index = bisect_right(offsets, position) - 1
            byte_count = min(end, offsets[index + 1]) - position
            yield _read_block(files[index], position - offsets[index], byte_count)
            position += byte_count


def _read_block(file: Path, offset: int, byte_count: int) -> bytes:
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(byte_count)
    except PermissionError:  # an unreadable image is a damaged frame, not an error
        return b""
