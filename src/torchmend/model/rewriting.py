"""Makes the same change throughout a report, or any part of one."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from torchmend.model.text import Text

T = TypeVar("T")


def rewritten(value: T, change: Callable[[Any], Any]) -> T:
    """`change` gets each string and record, the parts before the whole. What it leaves is not copied."""
    old: Any = value
    parts: dict[Any, Any] = {}
    if isinstance(old, Text):
        parts = old.values
    elif type(old) is dict:
        parts = old
    elif isinstance(old, tuple | list):
        parts = dict(enumerate(old))
    elif is_dataclass(old):
        parts = {one.name: getattr(old, one.name) for one in fields(old) if one.init}
    new = {key: rewritten(one, change) for key, one in parts.items()}
    if any(new[key] is not one and (type(one) is not str or new[key] != one) for key, one in parts.items()):
        old = _rebuilt(old, new)
    return cast(T, old if isinstance(old, Text) else change(old))


def _rebuilt(old: Any, parts: dict[Any, Any]) -> Any:  # noqa: ANN401
    if isinstance(old, Text):
        return Text(old.template, **parts)
    if isinstance(old, tuple | list):
        return type(old)(parts.values()) if type(old) in (tuple, list) else type(old)(*parts.values())
    return parts if type(old) is dict else replace(old, **parts)
