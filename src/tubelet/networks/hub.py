"""Downloads from the Hugging Face hub: the only use of the network."""

from dataclasses import dataclass
from pathlib import Path

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError

ONNX_EXPORT_PATHS = ("onnx/model.onnx", "model.onnx")  # where Optimum writes them


@dataclass(frozen=True)
class HubCheckpoint:
    name: str
    revision: str  # a commit, so a cached file needs no request

    def download_file(self, filename: str) -> Path:
        """The local path of `filename`. Raises `TubeletError` if it cannot be downloaded."""
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.name, filename, revision=self.revision))
        except Exception as error:  # the hub passes on its HTTP client's many errors
            raise TubeletError(
                f"{self.name}: cannot download {filename} from huggingface.co, which the first "
                f"run needs the network for ({type(error).__name__})"
            ) from error

    def load_weights(self) -> dict[str, Array]:
        """The tensors of `model.safetensors`, by name."""
        from safetensors.numpy import load_file

        return load_file(self.download_file("model.safetensors"))


def download_onnx_export(name: str) -> Path | None:
    """The full-precision ONNX export of the repository `name`, or None if it has none.

    Its JSON settings are downloaded beside it. Without the network, the
    cached snapshot is used. Raises `TubeletError` if the repository cannot be reached.
    """
    from huggingface_hub import snapshot_download

    patterns = [*ONNX_EXPORT_PATHS, "config.json", "preprocessor_config.json"]
    try:
        return find_onnx_export(Path(snapshot_download(name, allow_patterns=patterns)))
    except Exception as error:  # the hub passes on its HTTP client's many errors
        raise TubeletError(
            f"{name}: no such model file or directory, and it cannot be downloaded from "
            f"huggingface.co ({type(error).__name__})"
        ) from error


def find_onnx_export(directory: Path) -> Path | None:
    """The full-precision ONNX export in a local copy of a repository, or None."""
    return next(
        (directory / path for path in ONNX_EXPORT_PATHS if (directory / path).is_file()), None
    )


DETR_R50 = HubCheckpoint("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")
RESNET_18 = HubCheckpoint("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
