# Sourced from the project's root: installs what the tests need and this machine lacks.
if ! { command -v ffmpeg && command -v chromium && fc-list | grep Noto; } >/dev/null 2>&1 &&
    command -v apt-get >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get install -y -qq --no-install-recommends \
        ffmpeg chromium fontconfig fonts-noto-core >/dev/null
fi
# Both builds of ONNX Runtime install the same package, so a GPU build that is present stays.
runtime=--group=onnxruntime
if scripts/uv pip show --quiet onnxruntime-gpu >/dev/null 2>&1; then runtime=--extra=cuda; fi
scripts/uv sync --quiet --locked --inexact "$runtime" --extra ray --extra pandas --extra supervision
