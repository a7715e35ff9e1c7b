"""Tracks files: `load`, `save` and `check_writable`. A format is imported when first used."""

from tubelet.formats.io import (
    GroundTruthSequence,
    check_stated_frame_size,
    check_writable,
    load,
    load_ground_truth,
    save,
)

__all__ = [
    "GroundTruthSequence",
    "check_stated_frame_size",
    "check_writable",
    "load",
    "load_ground_truth",
    "save",
]
