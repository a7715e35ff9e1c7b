"""Converts the API's table and path arguments, or raises an error that names the parameter."""

import os
from pathlib import Path
from typing import Any, TypeIs

from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Table, Tubelets, convert_to_tubelets
from tubelet.formats.common import MALFORMED_INPUT_ERRORS, FormatError
from tubelet.formats.limits import adopt_mask_size, check_value_ranges


def is_path(value: object) -> TypeIs[PathLike]:
    return isinstance(value, str | os.PathLike)


def coerce_path(value: object, parameter: str) -> Path:
    if not is_path(value):
        raise TubeletError(f"{parameter} must be a path, not {type(value).__name__}")
    return Path(value)


def coerce_tracks(value: Any, parameter: str = "tracks") -> Tubelets:
    """Accepts `Tubelets`, `Detections`, or a data frame with the CSV's columns."""
    try:
        if isinstance(value, Table):
            tracks = convert_to_tubelets(value)
        elif hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns"):
            from tubelet.formats.parquet import convert_data_frame

            tracks = convert_data_frame(value)
        else:
            raise TubeletError(
                f"{parameter} must be Tubelets, Detections or a DataFrame, "
                f"not {type(value).__name__}"
            )
        check_value_ranges(tracks)
        tracks = adopt_mask_size(tracks)
    except (FormatError, NotImplementedError, *MALFORMED_INPUT_ERRORS) as error:
        raise TubeletError(f"{parameter}: {' '.join(str(error).split())}") from error
    return tracks
