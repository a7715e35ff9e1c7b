"""Settings: each option's name, default and help, written once for the API and the command line."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin

from tubelet.core.errors import TubeletError, build_unknown_name_error

TYPE_DESCRIPTIONS = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}
EVERYDAY_GROUP = "options"  # argparse's first section of `--help`


def define_option(
    default: Any,
    help: str,
    *,
    unit: str | None = None,
    group: str | None = None,
    repeatable: bool = False,
    choices: Sequence[str] = (),
    minimum: float | None = None,
    maximum: float | None = None,
) -> Any:
    """Declares a settings field as both an API keyword and a command-line flag.

    Args:
        default: The value when neither the user nor a preset sets one.
        help: The description in `--help` and `help()`.
        unit: The unit or kind of the value, such as "seconds", "pixels" or "file". `--help` shows
            it as the flag's placeholder.
        group: The section of `--help`. Defaults to the declaring class's `help_group`.
        repeatable: For a tuple option: each use of the flag, or a single string, is one item and
            is not split at commas. The class converts any other form of an item to a string.
        choices: The allowed values; empty allows any.
        minimum: The inclusive lower bound.
        maximum: The inclusive upper bound.
    """
    metadata = {
        "help": help,
        "unit": unit,
        "group": group,
        "repeatable": repeatable,
        "choices": choices,
        "minimum": minimum,
        "maximum": maximum,
    }
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of every settings class. Validates each option's type, choices and range."""

    # The `--help` section of the options that a class itself declares. It is not inherited.
    help_group = EVERYDAY_GROUP

    # The options that the user set through `apply_options`. It is not a field, so it is absent from
    # `repr`, which cache keys hash, and `dataclasses.replace` resets it.
    explicit_options = frozenset[str]()

    def __post_init__(self) -> None:
        for spec in fields(self):
            if spec.metadata:
                value = getattr(self, spec.name)
                if spec.metadata["repeatable"] and isinstance(value, str):
                    value = (value,)
                value = _validate_type(spec.name, value, spec.type)
                object.__setattr__(self, spec.name, value)
                if value is not None:
                    _check_range(spec, value)

    def apply_options(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with the user's options. An option set to None keeps its value."""
        names = list_option_names(type(self))
        for name in changes.keys() - names:
            raise build_unknown_name_error("option", name, names)
        values = {name: value for name, value in changes.items() if value is not None}
        settings = replace(self, **values)
        object.__setattr__(settings, "explicit_options", self.explicit_options.union(values))
        settings.check_combinations()
        return settings

    def check_combinations(self) -> None:
        """A hook for subclasses: calls `reject_options` for options that others disable."""

    def reject_options(self, names: Iterable[str], condition: str) -> None:
        """Raises "--NAME has no effect CONDITION" if the user set one of `names`, to any value."""
        for name in names:
            if name in self.explicit_options:
                flag = format_flag(name, getattr(self, name))
                raise TubeletError(f"{flag} has no effect {condition}")


def list_options(*settings_classes: type[Settings]) -> list[tuple[type[Settings], Field[Any]]]:
    """Returns each option once, with the first of `settings_classes` that has it."""
    options: dict[str, tuple[type[Settings], Field[Any]]] = {}
    for settings_class in settings_classes:
        for spec in fields(settings_class):
            if spec.metadata:
                options.setdefault(spec.name, (settings_class, spec))
    return list(options.values())


def list_option_names(*settings_classes: type[Settings]) -> list[str]:
    return [spec.name for _, spec in list_options(*settings_classes)]


def get_help_group(settings_class: type[Settings], spec: Field[Any]) -> str:
    """Returns the `--help` section of `spec`, an option of `settings_class`."""
    owner = next(base for base in settings_class.__mro__ if spec.name in base.__annotations__)
    return spec.metadata["group"] or vars(owner).get("help_group", EVERYDAY_GROUP)


def resolve_preset[S: Settings](
    presets: Mapping[str, S], name: str, changes: Mapping[str, Any]
) -> S:
    """Returns the preset `name` with `changes` applied. Presets may be of different classes.

    Raises `TubeletError` for an unknown preset or option, and for an option of other presets only.
    """
    if not isinstance(name, str) or name not in presets:
        raise build_unknown_name_error("preset", str(name), presets)
    options = {key: list_option_names(type(preset)) for key, preset in presets.items()}
    changes = dict(changes)
    for option, value in list(changes.items()):
        supporting_presets = [key for key, names in options.items() if option in names]
        if supporting_presets and name not in supporting_presets:
            if value is not None:
                raise TubeletError(
                    f"{format_flag(option, value)} has no effect with --preset {name}; "
                    f"it is for {', '.join(supporting_presets)}"
                )
            del changes[option]
    return presets[name].apply_options(changes)


def format_flag(name: str, value: object = None) -> str:
    """Returns the command-line flag that sets the option `name` to `value`."""
    return f"--{'no-' if value is False else ''}{name.replace('_', '-')}"


def check_argument(name: str, value: object, annotation: Any) -> None:
    """Checks the type of an API argument that is not an option. `str` also admits a path."""
    _validate_type(name, value, annotation)


def _validate_type(name: str, value: Any, annotation: Any) -> Any:
    """Returns `value` coerced to `annotation`. A valid scalar and its `repr` are unchanged."""
    if get_origin(annotation) is tuple:
        return _validate_items(name, value, get_args(annotation)[0])
    types = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if int in types and isinstance(value, float) and value.is_integer():
        return int(value)
    if not any(_matches_type(value, expected_type) for expected_type in types):
        expected = [TYPE_DESCRIPTIONS.get(kind, "a list") for kind in types if kind is not NoneType]
        raise TubeletError(f"{name} is {_format_value(value)}, but must be {' or '.join(expected)}")
    return value


def _validate_items(name: str, value: Any, item_type: type) -> tuple[Any, ...]:
    """Accepts any iterable, a single item, or comma-separated text."""
    if isinstance(value, str):
        value = [item for item in value.split(",") if item.strip()]
        if item_type is int:
            value = [int(item) if item.strip().isdecimal() else item for item in value]
    is_iterable = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    items = value if is_iterable else [value]
    return tuple(_validate_type(f"an item of {name}", item, item_type) for item in items)


def _matches_type(value: Any, expected_type: Any) -> bool:
    if expected_type is bool:
        return isinstance(value, Hashable) and value in (False, True)
    if expected_type in (int, float):
        is_number = isinstance(value, Integral if expected_type is int else Real)
        return is_number and not isinstance(value, bool) and value == value  # NaN is unequal
    if expected_type is str:
        return isinstance(value, str | os.PathLike)
    if get_origin(expected_type) is tuple:
        return isinstance(value, Collection)
    return isinstance(value, expected_type)


def _format_value(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else f"a {type(value).__name__}"


def _check_range(spec: Field[Any], value: Any) -> None:
    choices, minimum, maximum = (spec.metadata[key] for key in ("choices", "minimum", "maximum"))
    if choices and value not in choices:
        raise build_unknown_name_error(spec.name, str(value), choices)
    if minimum is not None and value < minimum:
        raise TubeletError(f"{spec.name} is {value}, but must be at least {minimum}")
    if maximum is not None and value > maximum:
        raise TubeletError(f"{spec.name} is {value}, but must be at most {maximum}")
