"""Find and follow objects in recorded video, using the whole video."""

import os

import lazy_loader

# These libraries report usage unless told otherwise before they are imported.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)

# The public names, by module. Each is imported on first use, so a command pays only for what it
# needs. `scripts/generate_api.py` writes `__init__.pyi` and the API reference in this order.
EXPORTS = {
    "api.track": ["track"],
    "api.track_many": ["track_many"],
    "api.link": ["link"],
    "api.follow": ["follow"],
    "api.train": ["train"],
    "api.render": ["render"],
    "api.redact": ["redact"],
    "api.review": ["review"],
    "api.segment": ["segment"],
    "api.summary": ["summary"],
    "api.convert": ["convert"],
    "api.evaluate": ["evaluate"],
    "formats": ["load", "save"],
    "api.interop": ["to_pandas", "to_supervision"],
    "core.tables": ["Tubelets", "Detections", "Source", "VideoInfo"],
    "core.masks": ["Mask"],
    "core.errors": ["TubeletError", "DamagedVideoError"],
}
_import_export, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=EXPORTS)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _import_export(name)
