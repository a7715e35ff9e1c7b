"""Compresses millions of boxes to a few bytes each. `web/payload.js` decodes them."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.progress import logger
from tubelet.core.tables import Source, Tubelets

MAX_MASK_BYTES = 200_000_000  # of run lengths; browsers limit a string to about 500 MB


def pack_column(values: Array, scale: int = 1) -> dict[str, Any]:
    """`values` in units of 1 / `scale`: delta and zigzag coded, byte-shuffled and deflated."""
    deltas: Array = np.diff(np.rint(values * scale).astype(np.int64), prepend=0)
    unsigned = ((deltas << 1) ^ (deltas >> 63)).astype("<u8")
    byte_count = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
    planes = unsigned.view(np.uint8).reshape(-1, 8)[:, :byte_count].T
    return {"bytes": _deflate_bytes(planes.tobytes()), "length": len(values), "scale": scale}


def pack_tracks(tracks: Tubelets) -> dict[str, Any]:
    """`tracks` is sorted by id and frame. Boxes keep hundredths of a pixel, as in CSV."""
    corners = dict(zip(("x1", "y1", "x2", "y2"), tracks.box.T, strict=True))
    columns = {
        **{name: pack_column(getattr(tracks, name)) for name in ("frame", "class_id", "source")},
        **{name: pack_column(values, 100) for name, values in corners.items()},
        "score": pack_column(tracks.score, 1_000_000),
        "link": pack_column(np.nan_to_num(tracks.link, nan=1).clip(0, 1), 10_000),
    }
    if tracks.reviewed.any():
        columns["reviewed"] = pack_column(tracks.reviewed)
    return {
        "tracks": np.column_stack(np.unique_counts(tracks.id)).tolist(),
        "classes": tracks.classes,
        "sources": [source.name.lower() for source in Source],
        "columns": columns,
        "masks": _pack_masks(tracks),
    }


def _pack_masks(tracks: Tubelets) -> dict[str, Any] | None:
    """COCO's run-length strings, concatenated, with the offset at which each row's one ends."""
    if tracks.mask is None or not tracks.has_mask.any():
        return None
    counts, end_offsets = bytearray(), []
    for mask in tracks.mask:
        counts += b"" if mask is None else mask.counts
        end_offsets.append(len(counts))
        if len(counts) > MAX_MASK_BYTES:
            logger.warning(f"the masks have over {MAX_MASK_BYTES:,} bytes: the page shows none")
            return None
    return {
        "bytes": _deflate_bytes(counts),
        "endOffsets": pack_column(np.array(end_offsets)),
        "height": tracks.mask[tracks.has_mask][0].size[0],
    }


def _deflate_bytes(data: bytes | bytearray) -> str:
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return b64encode(compressor.compress(data) + compressor.flush()).decode()
