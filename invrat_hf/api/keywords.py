"""A function's keywords are the fields of some dataclasses, from which the command line also makes its flags."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, fields
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar, cast

import datasets
import transformers

from ..errors import InvRatError
from ..model.inputs.frames import from_arrow

Function = TypeVar("Function", bound=Callable[..., Any])


def our_fields(group: type) -> list[Field[Any]]:
    """Return a group's fields, without those that it only inherits from Transformers."""
    ours = [cls for cls in group.__mro__ if cls.__module__.startswith(__name__.partition(".")[0])]
    return [field for field in fields(group) if any(field.name in cls.__annotations__ for cls in ours)]


def command(*groups: type) -> Callable[[Function], Function]:
    """Show these groups' fields in the signature in place of `**keywords`.

    The function also gets any frame as pandas', and runs without the libraries' progress bars.
    """

    def decorate(function: Function) -> Function:
        whole = signature(function)
        *named, rest = whole.parameters.values()
        offered = [field for group in groups for field in our_fields(group) if field.name not in whole.parameters]
        named += [Parameter(field.name, Parameter.KEYWORD_ONLY, default=field.default) for field in offered]
        if any(len(our_fields(group)) < len(fields(group)) for group in groups):
            named.append(rest)

        @wraps(function)
        def quiet(*arguments: Any, **keywords: Any) -> Any:
            with without_library_bars():
                return function(
                    *map(from_arrow, arguments), **{name: from_arrow(own) for name, own in keywords.items()}
                )

        quiet.__signature__ = whole.replace(parameters=named)  # type: ignore[attr-defined]
        return cast(Function, quiet)

    return decorate


def grouped(keywords: Mapping[str, Any], *groups: type) -> list[Any]:
    """Make one object for each group, from the keywords that it has."""
    known = {field.name: field for group in groups for field in fields(group) if field.init}
    for name in keywords.keys() - known.keys():
        likely = "".join(f" Did you mean `{other}`?" for other in get_close_matches(name, known, 1))
        raise InvRatError(f"There is no keyword `{name}`.{likely}")
    values = {name: _as_flag_would_give(value, known[name]) for name, value in keywords.items()}
    try:
        return [
            group(**{field.name: values[field.name] for field in fields(group) if field.name in values})
            for group in groups
        ]
    except ValueError as error:  # also those of TrainingArguments' own checks
        raise InvRatError(str(error)) from error


def _as_flag_would_give(value: Any, field: Field[Any]) -> Any:
    if value is not None and field.type in (list[str] | None, list[float] | None):
        return [value] if isinstance(value, str | float | int) else list(value)
    if field.name == "label_column" and isinstance(value, list | tuple):
        return ",".join(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def without_library_bars() -> Iterator[None]:
    shown = [library for library in (datasets, transformers) if library.utils.logging.is_progress_bar_enabled()]
    for library in shown:
        library.utils.logging.disable_progress_bar()
    try:
        yield
    finally:
        for library in shown:
            library.utils.logging.enable_progress_bar()
