"""Instance masks in COCO's compressed run-length encoding (RLE).

Runs alternate between background and foreground, in column-major order over the whole frame.
Most operations work on the runs or on the mask's bounding window, never on a whole frame.
"""

import struct
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from tubelet.core.boxes import Array

_HEADER = struct.Struct("<IIIf")  # length of the counts in bytes, height, width, score
MAX_MASK_PIXELS = 1 << 28  # 16,384 squared
_MAX_VARINT_DIGITS = 7  # 35 bits: more than the pixel count of any supported frame


class Mask:
    """The pixels of one object on one frame. Immutable."""

    __slots__ = ("_offset", "_source")

    def __init__(self, size: tuple[int, int], counts: bytes, score: float = 1.0) -> None:
        """`size` is the frame's (height, width); `counts` is COCO's compressed string."""
        self._source: bytes | MaskStore = _HEADER.pack(len(counts), *size, score) + counts
        self._offset = 0

    @classmethod
    def from_array(cls, pixels: Array, score: float = 1.0) -> Mask:
        """Encodes a (height, width) array in which nonzero is foreground."""
        height, width = pixels.shape
        return cls.from_window(pixels, 0, 0, (height, width), score)

    @classmethod
    def from_window(
        cls, window: Array, left: int, top: int, size: tuple[int, int], score: float = 1.0
    ) -> Mask:
        """Encodes a 2-D `window` at (`left`, `top`), clipped to a frame of (height, width)."""
        height, width = size
        window = window[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        padded = np.zeros((window.shape[1], window.shape[0] + 2), bool)
        padded[:, 1:-1] = window.T
        x, y = np.nonzero(padded[:, 1:] != padded[:, :-1])
        edges = (x + max(left, 0)) * height + y + max(top, 0)
        # A run that reaches the bottom row continues at the top of the next column.
        joints = np.flatnonzero(edges[1:] == edges[:-1])
        edges = np.delete(edges, np.r_[joints, joints + 1])
        runs = np.diff(np.r_[0, edges[edges < height * width], height * width])
        return cls(size, encode_run_lengths(runs), score)

    @classmethod
    def from_coco(cls, rle: dict[str, Any], score: float = 1.0) -> Mask:
        """Parses `{"size": [height, width], "counts": ...}`, compressed or not.

        Raises ValueError if the run lengths are negative or do not sum to the pixel count.
        """
        (height, width), counts = map(int, rle["size"]), rle["counts"]
        counts = counts.encode() if isinstance(counts, str) else counts
        runs = decode_run_lengths(counts) if isinstance(counts, bytes) else np.array(counts, int)
        check_mask_size((height, width))
        if (runs < 0).any() or runs.sum() != height * width:
            raise ValueError(f"mask counts must be non-negative and sum to {height} x {width}")
        return cls((height, width), encode_run_lengths(runs), score)

    def _read_record(self) -> tuple[tuple[int, int], bytes, float]:
        source = self._source
        record = source if isinstance(source, bytes) else source.read_record(self._offset)
        _, height, width, score = _HEADER.unpack_from(record)
        return (height, width), record[_HEADER.size :], score

    @property
    def size(self) -> tuple[int, int]:
        """The frame's (height, width) in pixels."""
        return self._read_record()[0]

    @property
    def counts(self) -> bytes:
        """COCO's compressed run lengths, in ASCII."""
        return self._read_record()[1]

    @property
    def score(self) -> float:
        """The estimated IoU with the true mask, from 0 to 1. It is 1 if the source gave none."""
        return self._read_record()[2]

    @property
    def area(self) -> int:
        """The number of foreground pixels."""
        return int(decode_run_lengths(self.counts)[1::2].sum())

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The tight x1, y1, x2, y2 with exclusive ends; all 0 for an empty mask."""
        return _compute_run_bounds(*self.decode_runs(), self.size[0])

    def decode_runs(self) -> tuple[Array, Array]:
        """The start and exclusive stop of each foreground run, as column-major pixel indices."""
        edges = np.cumsum(decode_run_lengths(self.counts))
        starts, stops = edges[:-1:2], edges[1::2]
        return starts[stops > starts], stops[stops > starts]

    def decode_window(self) -> tuple[Array, int, int]:
        """The C-contiguous boolean pixels inside `box`, with their left and top."""
        (starts, stops), height = self.decode_runs(), self.size[0]
        left, top, right, bottom = _compute_run_bounds(starts, stops, height)
        x, y = np.divmod(starts, height)
        offsets = (x - left) * (bottom - top) + y - top
        edges = np.c_[offsets, offsets + stops - starts].ravel()
        runs = np.diff(np.r_[0, edges, (right - left) * (bottom - top)])
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return np.ascontiguousarray(pixels.reshape(right - left, bottom - top).T), left, top

    def decode_region(self, left: int, top: int, right: int, bottom: int) -> Array:
        """The boolean pixels of this box, whose right and bottom are exclusive."""
        window, x, y = self.decode_window()
        pixels = np.zeros((bottom - top, right - left), bool)
        window = window[max(top - y, 0) : max(bottom - y, 0), max(left - x, 0) : max(right - x, 0)]
        pixels[max(y - top, 0) :, max(x - left, 0) :][: window.shape[0], : window.shape[1]] = window
        return pixels

    def decode(self) -> Array:
        """The boolean (height, width) array of the whole frame."""
        return self.decode_region(0, 0, *self.size[::-1])

    def compute_iou(self, other: Mask) -> float:
        """The intersection over union with a mask of the same `size`; 0 if both are empty."""
        runs = [np.column_stack(mask.decode_runs()) for mask in (self, other)]
        edges = np.concatenate(runs).ravel()
        order = np.argsort(edges, kind="stable")
        depth, lengths = np.cumsum(1 - 2 * (order % 2))[:-1], np.diff(edges[order])
        return float(lengths[depth == 2].sum() / max(lengths[depth > 0].sum(), 1))

    def to_coco(self) -> dict[str, Any]:
        """The RLE as COCO's JSON and pycocotools hold it."""
        size, counts, _ = self._read_record()
        return {"size": list(size), "counts": counts.decode()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and self._read_record() == other._read_record()

    def __hash__(self) -> int:
        return hash(self._read_record())

    def __reduce__(self) -> tuple[Any, ...]:
        return Mask, self._read_record()

    def __repr__(self) -> str:
        return f"<Mask: {self.area} pixels in {self.box}>"


class MaskStore:
    """An anonymous temporary file of masks, which keeps a long video's runs out of memory.

    The file is deleted when the store and all of its masks have been garbage-collected.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the masks)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add_mask(self, mask: Mask) -> Mask:
        """An equal mask whose runs are in the file."""
        size, counts, score = mask._read_record()
        stored = Mask.__new__(Mask)
        with self._lock:
            stored._source, stored._offset = self, self._file.seek(0, 2)
            self._file.write(_HEADER.pack(len(counts), *size, score) + counts)
        return stored

    def read_record(self, offset: int) -> bytes:
        """The header and the counts of the mask at this byte `offset`."""
        with self._lock:
            self._file.seek(offset)
            header = self._file.read(_HEADER.size)
            return header + self._file.read(_HEADER.unpack(header)[0])


def check_mask_size(size: tuple[int, int]) -> None:
    """Raises ValueError unless (height, width) is positive and within `MAX_MASK_PIXELS`."""
    if min(size) < 1 or size[0] * size[1] > MAX_MASK_PIXELS:
        raise ValueError(f"mask size is {list(size)}, but must be 1 to {MAX_MASK_PIXELS:,} pixels")


def _compute_run_bounds(starts: Array, stops: Array, height: int) -> tuple[int, int, int, int]:
    if not len(starts):
        return 0, 0, 0, 0
    (left, top), (right, bottom) = np.divmod(starts, height), np.divmod(stops - 1, height)
    if (right > left).any():  # a run over two columns touches the top and the bottom row
        return int(left[0]), 0, int(right[-1]) + 1, height
    return int(left[0]), int(top.min()), int(right[-1]) + 1, int(bottom.max()) + 1


def encode_run_lengths(runs: Array) -> bytes:
    """COCO's compression: signed base-32 varints, offset by 48 into ASCII.

    From the fourth on, each value is the difference from the run two before it.
    """
    values = runs.astype(np.int64)
    values[3:] -= runs[1:-2]
    shifts = 5 * np.arange(_MAX_VARINT_DIGITS)
    shifted = values[:, None] >> shifts
    continues = (shifted < -16) | (shifted > 15)
    is_used = np.c_[np.ones(len(values), bool), continues[:, :-1]]
    return bytes(((shifted & 31) + 32 * continues + 48)[is_used].astype(np.uint8))


def decode_run_lengths(counts: bytes) -> Array:
    """The inverse of `encode_run_lengths`. Raises ValueError for an invalid string."""
    digits = np.frombuffer(counts, np.uint8).astype(np.int64) - 48
    if not len(digits) or digits.min() < 0 or digits.max() > 63 or digits[-1] & 32:
        raise ValueError("mask counts are not a compressed run-length string")
    ends = np.flatnonzero(digits < 32)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > _MAX_VARINT_DIGITS:
        raise ValueError(f"a mask's run length has over {5 * _MAX_VARINT_DIGITS} bits")
    starts = ends + 1 - lengths
    shifts = 5 * (np.arange(len(digits)) - np.repeat(starts, lengths))
    runs: Array = np.add.reduceat((digits & 31) << shifts, starts)
    runs -= (digits[ends] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
