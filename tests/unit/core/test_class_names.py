import pytest

from tubelet import TubeletError
from tubelet.core.class_names import check_detector_classes
from tubelet.detection.coco_classes import COCO_CLASSES


@pytest.mark.parametrize(
    ("name", "nearest"),
    [("persn", "person"), ("cars", "car"), ("dgo", "dog"), ("face", None), ("goat", None)],
)
def test_near_class_is_named_only_for_a_typo(name, nearest):
    with pytest.raises(TubeletError) as error:
        check_detector_classes(["Traffic_Light", name], COCO_CLASSES)
    typo_hint = f"the nearest is {nearest!r}; " if nearest else ""
    assert str(error.value) == (
        f'unknown class {name!r}; {typo_hint}to find it by name, use --prompt "{name}"'
    )
