"""Lists a settings class's options as the typed keywords of an API function."""

import inspect
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterable
from dataclasses import Field
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from tubelet.config.base import Settings, list_options


def declare_options[F: Callable[..., Any]](
    *settings_classes: type[Settings], presets: Iterable[str] = ()
) -> Callable[[F], F]:
    """Returns a decorator that expands a function's `**options` in its signature and docstring.

    `help()`, editors and the generator of `__init__.pyi` read the result; calls are unaffected.

    Args:
        settings_classes: The classes whose options the function accepts.
        presets: The values of the function's `preset` parameter.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters = {
            name: parameter
            for name, parameter in signature.parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        if presets:
            parameters["preset"] = parameters["preset"].replace(annotation=_format_literal(presets))
        options = {
            spec.name: spec
            for _, spec in list_options(*settings_classes)
            if spec.name not in parameters
        }
        for name, spec in options.items():
            parameters[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_format_type(spec)
            )
        descriptions = "\n".join(map(_describe_option, options.values()))
        vars(function)["__signature__"] = signature.replace(parameters=list(parameters.values()))
        vars(function)["option_fields"] = options
        function.__doc__ = f"{inspect.getdoc(function) or ''}\n\nKeyword Args:\n{descriptions}"
        return function

    return decorate


def _format_literal(values: Iterable[str]) -> str:
    return f"Literal[{', '.join(map(repr, values))}]"


def _format_type(spec: Field[Any]) -> str:
    """Returns the annotation of all that validation accepts. None keeps the default."""
    if spec.metadata["repeatable"]:
        return "object"
    if spec.metadata["unit"] == "count":
        return "int | str | dict[str, int] | None"
    if spec.metadata["choices"]:
        return f"{_format_literal(spec.metadata['choices'])} | None"
    members: Any = get_args(spec.type) if isinstance(spec.type, UnionType) else (spec.type,)
    names: list[str] = []
    for member in members:
        if get_origin(member) is tuple:
            item_name = get_args(member)[0].__name__
            names += [item_name, "str", f"Iterable[{item_name}]"]
        elif member is str and float not in members:  # with float, it is a position or a duration
            names += ["str", "PathLike"]
        elif member is not NoneType:
            names.append(member.__name__)
    return " | ".join(dict.fromkeys([*names, "None"]))


def _describe_option(spec: Field[Any]) -> str:
    unit = f" ({spec.metadata['unit']})" if spec.metadata["unit"] else ""
    default = "" if spec.default in (None, ()) else f" (default: {spec.default!r})"
    text = f"{spec.name}{unit}: {spec.metadata['help']}{default}"
    return textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
