"""The options that choose a detector and where it runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tubelet.config.base import EVERYDAY_GROUP, Settings, define_option
from tubelet.config.scanning import ScanSettings
from tubelet.core.class_names import normalize_class_name
from tubelet.core.errors import TubeletError

BACKGROUND_MODEL_NAME = "background"
MAX_PROMPT_COUNT = 1000
# OWL-ViT costs several DETR calls and its boxes are noisier, so an interval is bisected only once.
PROMPT_MIN_STRIDE_FRACTION, PROMPT_EXTRA_TOLERANCE = 0.6, 0.1
FAMILY_NAMES = (
    "yolov5", "yolov8", "yolo-end-to-end", "yolox", "yolox-decoded", "ultralytics-rtdetr",
    "ultralytics-rtdetr-old", "rtdetr", "deimv2", "rfdetr", "hf-detr", "hf-deformable-detr",
    "hf-rtdetr",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """In a subclass that has `classes`, the prompts are added to them."""

    help_group = "detector"

    prompt: tuple[str, ...] = define_option(
        (),
        'find objects by name with OWL-ViT (a 613 MB download), such as "fish,sea turtle"',
        unit="name",
        group=EVERYDAY_GROUP,
    )
    model: str | None = define_option(
        None,
        "your detector: an ONNX file, a .model file from `tubelet train`, a Hugging Face name or "
        "directory, or for `track` the word `background`, which finds whatever moves before a "
        "fixed camera (default: DETR-R50, with COCO's 80 classes)",
        unit="model",
        group=EVERYDAY_GROUP,
    )
    family: str | None = define_option(
        None,
        "the output layout of an ONNX file whose metadata leaves it ambiguous",
        unit="name",
        choices=FAMILY_NAMES,
    )
    names: str | tuple[str, ...] | None = define_option(
        None, "the model's class names: a text, YAML or JSON file, or `coco`", unit="file"
    )
    device: str = define_option("auto", "where the detector runs", choices=("auto", "cpu", "cuda"))
    has_object_size: bool = False  # the option was given, even if with its default value

    def __post_init__(self) -> None:
        super().__post_init__()
        names = (" ".join(str(name).split()) for name in self.prompt)
        prompts = {normalize_class_name(name): name for name in names}
        if len(prompts) > MAX_PROMPT_COUNT:
            raise TubeletError(
                f"prompt has {len(prompts)} names, over the limit of {MAX_PROMPT_COUNT}"
            )
        if not all(name.strip() for name in prompts):
            raise TubeletError(f"prompt is {self.prompt!r}, but no name in it may be empty")
        object.__setattr__(self, "prompt", tuple(prompts.values()))
        if self.prompt and hasattr(self, "classes"):
            object.__setattr__(self, "classes", (*self.model_classes, *self.prompt))

    def apply_options(self, changes: Mapping[str, Any]) -> Self:
        """With prompts alone, the preset also adds fewer extra keyframes."""
        settings = super().apply_options(changes)
        if "object_size" in settings.explicit_options:
            object.__setattr__(settings, "has_object_size", True)
        is_prompted = settings.prompt and not (self.prompt or settings.model_classes)
        if is_prompted and isinstance(settings, ScanSettings):
            for name, value in (
                ("min_stride", PROMPT_MIN_STRIDE_FRACTION * settings.stride),
                ("tolerance", settings.tolerance + PROMPT_EXTRA_TOLERANCE),
            ):
                if name not in settings.explicit_options:
                    object.__setattr__(settings, name, value)
        return settings

    def check_combinations(self) -> None:
        super().check_combinations()
        if "prompt" in self.explicit_options and not self.prompt:
            raise TubeletError('prompt is empty, but must hold a name, such as "goat"')

    @property
    def prompts_use_crops(self) -> bool:
        """Whether OWL-ViT gets crops and tiles too.

        They find small objects, but cost more and give large ones worse boxes.
        """
        return isinstance(self, ScanSettings) and bool(
            self.region
            or self.exhaustive
            or self.has_object_size
            or self.object_size > ScanSettings.object_size
        )

    @property
    def model_classes(self) -> tuple[str, ...]:
        """The requested classes that are not prompts, and so are left to `model`."""
        prompts = set(map(normalize_class_name, self.prompt))
        classes = getattr(self, "classes", ())
        return tuple(name for name in classes if normalize_class_name(name) not in prompts)
