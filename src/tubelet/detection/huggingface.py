"""Any object-detection model of Hugging Face's `transformers`, by name or directory."""

import hashlib
import json
from pathlib import Path

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError, build_missing_extra_error, summarize_error
from tubelet.core.protocols import SIGMOID_THRESHOLD_RANGE, SOFTMAX_THRESHOLD_RANGE
from tubelet.detection.function import FunctionDetector
from tubelet.detection.labels import ClassNames, index_class_names, resolve_class_names
from tubelet.detection.onnx.decoders import MIN_SCORE
from tubelet.detection.onnx.family_inference import HUGGING_FACE_TYPES
from tubelet.networks.runtime.inference import select_device

try:
    import torch
    import transformers
except ImportError as error:
    raise build_missing_extra_error("hf", "a Hugging Face model") from error


class HuggingFaceDetector(FunctionDetector):
    """The model's own processor prepares each image and decodes the outputs."""

    accepts_crops = True

    def __init__(self, name: str, names: ClassNames, device: str) -> None:
        self._device = select_device(device, _get_cuda_unavailable_reason)
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            model, loading_info = transformers.AutoModelForObjectDetection.from_pretrained(
                name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            directory = Path(str(transformers.utils.cached_file(name, "config.json"))).parent
        except Exception as error:  # the hub, the weights' reader and each model have their own
            cause = str(error).strip().partition("\n")[0] or summarize_error(error)
            raise TubeletError(f"{name}: cannot load it as an object detector: {cause}") from error
        if missing := sorted(
            loading_info["missing_keys"]
        ):  # `transformers` would initialize these randomly
            raise TubeletError(f"{name}: its weights are incomplete, lacking {missing[0]}")
        self._model = model.to(self._device).eval()
        model_names = index_class_names(model.config.id2label)
        names = resolve_class_names(names, len(model_names), name) if names else model_names
        super().__init__(self._predict, names)
        is_softmax = model.config.model_type in HUGGING_FACE_TYPES["hf-detr"]
        self.decision_threshold_range = (
            SOFTMAX_THRESHOLD_RANGE if is_softmax else SIGMOID_THRESHOLD_RANGE
        )
        self.fingerprint = json.dumps(
            [_compute_file_digests(directory), transformers.__version__, self._device, names]
        )

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        size = self._processor.size if self._processor.do_resize else {}
        if size.get("width") and size.get("height"):
            return size["width"], size["height"]
        short, long = sorted((width, height))
        scale = (size.get("shortest_edge") or short) / short
        scale = min(scale, (size.get("longest_edge") or scale * long) / long)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def _predict(self, image: Array) -> Array:
        inputs = self._processor(image, return_tensors="pt", input_data_format="channels_last")
        with torch.inference_mode():
            with torch.autocast(self._device, enabled=self._device == "cuda"):
                outputs = self._model(**inputs.to(self._device))
            outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            (result,) = self._processor.post_process_object_detection(
                outputs, threshold=MIN_SCORE, target_sizes=[image.shape[:2]]
            )
        return (
            torch.column_stack([result[key] for key in ("boxes", "scores", "labels")]).cpu().numpy()
        )


def _get_cuda_unavailable_reason() -> str | None:
    return None if torch.cuda.is_available() else "PyTorch finds no GPU"


def _compute_file_digests(directory: Path) -> list[str]:
    digests = []
    for path in sorted(directory.iterdir()):
        if path.suffix == ".safetensors" or path.match("*config.json") or path.match("*model*.bin"):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
