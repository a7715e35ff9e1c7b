"""A mergeable, serializable report of the errors met while decoding a video."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tubelet.config.video import format_time
from tubelet.core.boxes import Array

_ARRAY_KEY = "decode_errors"


@dataclass
class DecodeErrors:
    """Keyed by frame index, so that frames decoded twice are counted once. False when empty.

    Attributes:
        lost_frame_counts: The number of undecodable frames just before each frame index.
        concealed_frames: The indices of the frames to which the decoder applied error concealment.
        first_error_time: Seconds from the first frame to the first error.
        truncation_message: How the file falls short of its header's length, if it does.
    """

    lost_frame_counts: dict[int, int] = field(default_factory=dict)
    concealed_frames: set[int] = field(default_factory=set)
    first_error_time: float = math.inf
    truncation_message: str = ""

    def record_error(
        self, index: int, time: float, *, lost_count: int = 0, is_concealed: bool = False
    ) -> None:
        """Records an error at the frame `index`, which is shown at `time` seconds."""
        self.first_error_time = min(self.first_error_time, time)
        if lost_count:
            self.lost_frame_counts[index] = lost_count
        if is_concealed:
            self.concealed_frames.add(index)

    def __bool__(self) -> bool:
        return bool(self.lost_frame_counts or self.concealed_frames or self.truncation_message)

    def __or__(self, other: DecodeErrors) -> DecodeErrors:
        """Merges two reports of one video into a new one. Their frame ranges may overlap."""
        return DecodeErrors(
            self.lost_frame_counts | other.lost_frame_counts,
            self.concealed_frames | other.concealed_frames,
            min(self.first_error_time, other.first_error_time),
            max(self.truncation_message, other.truncation_message, key=len),
        )

    def shift_frames(self, index_offset: int, time_offset: float) -> DecodeErrors:
        """Returns the report for a video that starts at this frame index and time of another."""
        return DecodeErrors(
            {index + index_offset: count for index, count in self.lost_frame_counts.items()},
            {index + index_offset for index in self.concealed_frames},
            self.first_error_time + time_offset,
            self.truncation_message,
        )

    def to_arrays(self) -> dict[str, Array]:
        """Returns one entry, "decode_errors", to store beside a checkpoint's other arrays."""
        values = [
            list(self.lost_frame_counts.items()),
            sorted(self.concealed_frames),
            self.first_error_time,
            self.truncation_message,
        ]
        return {_ARRAY_KEY: np.array(json.dumps(values))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`. Ignores the other entries of `arrays`."""
        lost_counts, concealed, time, truncation = json.loads(str(arrays[_ARRAY_KEY]))
        return cls(dict(lost_counts), set(concealed), time, truncation)

    def format_message(self, path: object) -> str | None:
        """Returns the message of a `DamagedVideoError` for `path`, or None if there is no error."""
        return f"{path}: the video is damaged: {self}" if self else None

    def __str__(self) -> str:
        counts = {
            "could not be decoded": sum(self.lost_frame_counts.values()),
            "had errors": len(self.concealed_frames),
        }
        text = " and ".join(
            f"{count} frame{'s' * (count > 1)} {kind}" for kind, count in counts.items() if count
        )
        text = text and f"{text}, from about {format_time(self.first_error_time)}"
        return "; ".join(filter(None, [text, self.truncation_message]))
