"""The keys by which a batch manifest recognizes a finished result."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from tubelet.config.base import Settings
from tubelet.config.tracking import PRESETS

# Release 0.1.0 hashed the `repr` of its settings. These tables reproduce that text, so their
# order and values are part of the stored format and must not follow today's defaults.
_V1_DEFAULTS: dict[str, Any] = {
    "min_score": 0.5, "max_gap": 4.0, "smooth": True, "start": None, "end": None, "fps": None,
    "model": None, "family": None, "names": None, "device": "auto", "classes": (), "stride": 0.49,
    "min_stride": 0.1, "tolerance": 0.3, "detail": 384, "max_detail": 512, "object_size": 80,
    "motion_step": 0.04, "skip_still": True, "kang": False, "proposal_side": 500,
    "easy_margin": -1.1, "proposals": 96, "anchors": 20, "anchor_margin": 0.0, "anchor_iou": 0.3,
    "stop_below": 0.1, "perturbations": 20, "perturb_ratio": 0.1, "replace_iou": 0.5, "tcn": True,
    "final_iou": 0.5, "score_plots": None,
}  # fmt: skip
_V1_PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"stride": 0.85, "tolerance": 0.4, "max_detail": 448, "motion_step": 0.08},
    "balanced": {},
    "accurate": {
        "stride": 0.25, "min_stride": 0.06, "tolerance": 0.2, "max_detail": 768,
        "object_size": 150, "motion_step": 0,
    },
    "kang2016": {"kang": True},
}  # fmt: skip


class CacheKeys:
    """Computes the manifest's keys for the videos of one batch.

    `option_names` are the options that the caller set on top of `preset`. A detector without a
    `model_fingerprint` has no keys, so its results never count as finished.
    """

    def __init__(
        self,
        model_fingerprint: str | None,
        preset: str,
        settings: Settings,
        option_names: Collection[str],
        format: str,
    ) -> None:
        self._model_fingerprint, self._preset, self._format = model_fingerprint, preset, format
        values, preset_values = asdict(settings), asdict(PRESETS[preset])
        self._options = {name: values[name] for name in option_names if name in values}
        self._overrides = {
            name: value for name, value in self._options.items() if value != preset_values[name]
        }

    def compute_key(self, video_fingerprint: str) -> str | None:
        """Depends on no class name, field order or option that has its preset's value."""
        inputs = [video_fingerprint, self._model_fingerprint, self._preset, self._overrides]
        return self._hash_text(json.dumps([*inputs, self._format], sort_keys=True, default=str))

    def compute_v1_key(self, video_fingerprint: str) -> str | None:
        """The key that release 0.1.0 stored, or None if it lacked this preset or an override."""
        if self._preset not in _V1_PRESETS or self._overrides.keys() - _V1_DEFAULTS.keys():
            return None
        values = _V1_DEFAULTS | _V1_PRESETS[self._preset] | self._options
        settings = ", ".join(f"{name}={values[name]!r}" for name in _V1_DEFAULTS)
        return self._hash_text(
            f"({video_fingerprint!r}, {self._model_fingerprint!r}, "
            f"TrackSettings({settings}), {self._format!r})"
        )

    def _hash_text(self, text: str) -> str | None:
        return self._model_fingerprint and hashlib.sha256(text.encode()).hexdigest()
