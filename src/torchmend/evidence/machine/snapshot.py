"""Saves a `Machine` as JSON that is fit to share, and loads it again. docs/check.md has the format."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchmend._version import __version__
from torchmend.evidence.machine import codec, privacy
from torchmend.evidence.machine.modules import public_part
from torchmend.model.charset import decode
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.machine import Machine
from torchmend.model.text import Text

FORMAT = 1
_LARGEST = 16 << 20


def dumps(machine: Machine) -> str:
    """Writes ASCII only, so that no shell's redirection can garble it."""
    machine = machine._replace(modules=machine.modules and public_part(machine.modules))
    head = {"snapshot": FORMAT, "torchmend": __version__}
    return json.dumps(head | codec.encode(machine, privacy.anonymiser()), indent=1) + "\n"


def load(path: str) -> Machine:
    try:
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise InputError(
            Text("cannot read the snapshot `{path}`: {reason}", path=path, reason=error.strerror)
        ) from None
    return loads(data, path)


def loads(data: bytes, name: str = "snapshot") -> Machine:
    """Takes UTF-8, and the UTF-16 that PowerShell writes."""
    try:
        machine = codec.decode(Machine, body := _body(data))
        _cross_check(machine, body)
    except InputError as error:
        raise InputError(
            Text(
                "`{path}` is not a usable snapshot: {reason}; make one with `torchmend snapshot`",
                path=name,
                reason=error.message,
            )
        ) from None
    return machine


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(Text("the key `{key}` occurs twice", key=key))
        found[key] = value
    return found


def _body(data: bytes) -> dict[str, object]:
    if len(data) > _LARGEST:
        raise InputError(Text("it is far too large"))
    if not (text := decode(data)).strip():
        raise InputError(Text("it is empty"))
    if fenced := re.fullmatch(r"```\w*(\r?\n.*)```", text.strip(), re.DOTALL):  # as a bug report holds it
        text = fenced[1]
    try:
        value = json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        reason = Text("it is not JSON at line {line}, column {column}", line=error.lineno, column=error.colno)
        raise InputError(reason) from None
    except InputError:
        raise
    except (ValueError, RecursionError):
        raise InputError(Text("it is not JSON in UTF-8 or UTF-16")) from None
    if not isinstance(value, dict) or "snapshot" not in value:
        raise InputError(Text("the key `{key}` is missing", key="snapshot"))
    value.pop("torchmend", None)
    if (version := json.dumps(value.pop("snapshot"))) != str(FORMAT):
        raise InputError(
            Text(
                "its format is {found}, and this torchmend reads format {known}", found=version, known=FORMAT
            )
        )
    return value


def _unknown_keys(given: object, known: Any, where: str = "") -> Iterator[str]:  # noqa: ANN401
    """msgspec can refuse the unknown keys of a Struct, but not those of a dataclass such as `Facts`."""
    if isinstance(given, list):
        for at, one in enumerate(given):
            yield from _unknown_keys(one, known[at], f"{where}[{at}]")
    elif isinstance(given, dict):
        for key, one in given.items():
            path = f"{where}.{key}".removeprefix(".")
            yield from _unknown_keys(one, known[key], path) if key in known else [path]


def _cross_check(machine: Machine, body: dict[str, object]) -> None:
    facts = Facts.__dataclass_fields__.keys() - {"origins"}
    strays = [
        name for name in machine.facts.origins if name not in facts and not name.startswith("packages.")
    ]
    for key in (*_unknown_keys(body, codec.encode(machine)), *(f"facts.origins.{name}" for name in strays)):
        raise InputError(Text("this version of torchmend knows no key `{key}`", key=key))
    if machine.driver and any(index >= len(machine.driver.cards) for index in machine.driver.selection.cards):
        raise InputError(Text("`driver.selection.cards` names a GPU that `driver.cards` lacks"))
