"""The `mask` column in Arrow: a struct that pycocotools takes as an RLE, plus the score."""

import numpy as np
import pyarrow as pa

from tubelet.core.boxes import Array
from tubelet.core.masks import Mask

MASK_TYPE = pa.struct({"size": pa.list_(pa.int32()), "counts": pa.string(), "score": pa.float32()})


def convert_masks_to_arrow(masks: Array) -> pa.Array:
    return pa.array([mask and mask.to_coco() | {"score": mask.score} for mask in masks], MASK_TYPE)


def parse_mask_column(table: pa.Table) -> Array | None:
    """None unless `table` has a column `mask` of RLE structs. Raises ValueError for a bad RLE."""
    if "mask" not in table.column_names or not pa.types.is_struct(table["mask"].type):
        return None
    cells = (cell.as_py() for cell in table["mask"])
    masks = (cell and Mask.from_coco(cell, _get_score(cell.get("score"))) for cell in cells)
    return np.fromiter(masks, object, len(table))


def _get_score(cell: float | None) -> float:
    return 1.0 if cell is None else cell
