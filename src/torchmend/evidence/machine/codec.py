"""Turns the model's records into JSON values and back. msgspec follows their type annotations.

The text itself is left to `json`: msgspec refuses the lone surrogates that stand for odd bytes in paths.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from torchmend.model.errors import InputError
from torchmend.model.facts import Certainty, Trust
from torchmend.model.text import Text, printable, shorten

T = TypeVar("T")

_VERSION = r"\d{1,6}(?:\.\d{1,6})*[\w.+!-]*"
_TARGET = r"(?:sm|compute)_[1-9]\d{1,2}[af]?"
# Rules compute with the strings under these keys. Each pattern comes with an example for the error message.
_FORMS = {
    "capability": (r"[1-9]\d?\.\d", "8.6"),
    **dict.fromkeys(("torch_archs", "targets", "other_targets"), (_TARGET, "sm_86")),
    **dict.fromkeys(("driver", "driver_cuda", "torch_cuda", "nvcc", "gcc", "ptx_isa"), (_VERSION, "11.8")),
    **dict.fromkeys(("cuda_runtime", "built_for_python"), (_VERSION, "11.8")),
}
_BY_NAME = {"certainty": Certainty, "trust": Trust}  # These are saved by name, and not by number.


def _mapped(value: Any, change: Callable[[Any, str, str], object], key: str = "", where: str = "") -> Any:  # noqa: ANN401
    """Calls `change` with each plain value inside `value`, its key and its whole path."""
    if isinstance(value, dict):
        return {printable(name): _mapped(one, change, name, f"{where}.{name}") for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(one, change, key, f"{where}[{at}]") for at, one in enumerate(value)]
    return change(value, key, where[1:])


def encode(record: object, change: Callable[[str], str] = str) -> dict[str, Any]:
    """`change` is applied to every string but the keys."""

    def saved(value: Any, key: str, _: str) -> object:  # noqa: ANN401
        if key in _BY_NAME and isinstance(value, int):
            return _BY_NAME[key](value).name.lower()
        return change(value) if isinstance(value, str) else value

    return dict(_mapped(msgspec.to_builtins(record, enc_hook=str), saved))


def _checked(value: object, key: str, where: str) -> object:
    """Checks what the annotations do not say, and makes strings safe to print."""
    if key in _BY_NAME:
        members = {member.name.lower(): member for member in _BY_NAME[key]}
        if value in members:
            return members[value]
        expected = " | ".join(members)
    elif isinstance(value, int | float) and not 0 <= value < 1 << 63:
        expected = Text("a number, 0 or more")
    elif not isinstance(value, str):
        return value
    elif key in _FORMS and not re.fullmatch(_FORMS[key][0], value, re.ASCII):
        expected = Text("like {example}", example=_FORMS[key][1])
    else:
        return "\n".join(map(printable, value.split("\n"))) if key == "output" else printable(value)
    found = shorten(repr(value), 40)
    raise InputError(
        Text("`{key}` should be {expected}, not {found}", key=where, expected=expected, found=found)
    )


def decode(kind: type[T], value: object) -> T:
    """Raises InputError, which names the key, for a value of the wrong form. Unknown keys are ignored."""
    try:
        return msgspec.convert(_mapped(value, _checked), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(Text("it breaks the format: {reason}", reason=shorten(str(error), 200))) from None
