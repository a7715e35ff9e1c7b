"""Class names as users type them: in any letter case, with spaces or underscores."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

from tubelet.core.errors import TubeletError

if TYPE_CHECKING:
    from tubelet.core.boxes import Array
    from tubelet.core.tables import Table

# `difflib` ratios. A detector's unknown name is often a real word: "goat" is no typo of "boat".
MIN_TYPO_SIMILARITY, MIN_DETECTOR_TYPO_SIMILARITY = 0.65, 0.8
MAX_LISTED_CLASSES = 8


def check_classes(requested: Sequence[str], known: Sequence[str]) -> None:
    """Raises `TubeletError` for a name of `requested` that is not in `known`."""
    for name in list_unknown_names(requested, known):
        raise TubeletError(_describe_unknown_name(name, known, MIN_TYPO_SIMILARITY))


def check_detector_classes(requested: Sequence[str], known: Sequence[str]) -> None:
    """`check_classes` for the classes of a detector, where a prompt may find an unknown one."""
    for name in list_unknown_names(requested, known):
        message = _describe_unknown_name(name, known, MIN_DETECTOR_TYPO_SIMILARITY)
        raise TubeletError(f'{message}; to find it by name, use --prompt "{name}"')


def list_unknown_names(requested: Sequence[str], known: Sequence[str]) -> list[str]:
    known_names = set(map(normalize_class_name, known))
    return [name for name in requested if normalize_class_name(name) not in known_names]


def _describe_unknown_name(name: str, known: Sequence[str], min_similarity: float) -> str:
    """Names the class of which `name` is a typo, or else all classes if they are few."""
    key, by_key = normalize_class_name(name), {normalize_class_name(k): k for k in known}
    transposed = [other for other in by_key if _is_transposition(key, other)]
    if nearest := transposed or get_close_matches(key, by_key, 1, min_similarity):
        return f"unknown class {name!r}; the nearest is {by_key[nearest[0]]!r}"
    if 0 < len(by_key) <= MAX_LISTED_CLASSES:
        return f"unknown class {name!r}; the classes are {', '.join(map(repr, by_key.values()))}"
    return f"unknown class {name!r}"


def _is_transposition(a: str, b: str) -> bool:
    """Whether swapping two adjacent characters of `a` gives `b`."""
    return len(a) == len(b) and any(
        a[:k] + a[k + 1] + a[k] + a[k + 2 :] == b for k in range(len(a) - 1)
    )


def match_classes(table: Table, requested: Sequence[str]) -> Array:
    """A mask of the rows of the `requested` classes; of every row if it is empty."""
    import numpy as np  # not at the top, as `--help` imports this module through `config`

    names = set(map(normalize_class_name, requested))
    return np.array(
        [not names or normalize_class_name(name) in names for name in table.classes], bool
    )[table.class_id]


def normalize_class_name(name: str) -> str:
    """The form in which names are compared."""
    return name.strip().casefold().replace("_", " ")
