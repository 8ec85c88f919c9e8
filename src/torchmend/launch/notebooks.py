"""Turns a command that names a notebook into one that runs its cells."""

from collections.abc import Sequence
from pathlib import Path

from torchmend.evidence.machine.files import is_file, which
from torchmend.launch.interpreter import is_python
from torchmend.model import magics, notebook
from torchmend.model.errors import InputError, cannot_read
from torchmend.model.text import Text

_START = "from torchmend_runtime.notebook import main; main()"


def named_in(command: Sequence[str]) -> int | None:
    """The place of a notebook that stands alone or after a Python, and not after a runner such as jupyter."""
    at = next((at for at, word in enumerate(command) if word.endswith(notebook.SUFFIX)), None)
    before = [word for word in command[:at] if word != "env" and "=" not in word and word != "-u"]
    return at if at is not None and len(before) <= 1 and all(map(is_python, before)) else None


def with_a_python(command: Sequence[str], python: str | None = None) -> list[str]:
    """`python` runs a notebook that stands alone."""
    at = named_in(command)
    if at is None or any(map(is_python, command[:at])):
        return list(command)
    return [*command[:at], python or ("python" if which("python") else "python3"), *command[at:]]


def _script(path: str) -> str:
    if not is_file(path):
        raise InputError(Text("the notebook `{path}` does not exist", path=path))
    try:
        with Path(path).open("rb") as file:
            script = notebook.script_in(file.read(notebook.MAX_BYTES + 1))
    except OSError as error:
        raise cannot_read(path, error) from error
    except ValueError as error:
        raise InputError(Text("`{path}` was not read: {reason}", path=path, reason=error.args[0])) from error
    if not script:
        raise InputError(Text("`{path}` has no cell of Python", path=path))
    return script


def runnable(command: Sequence[str]) -> tuple[list[str], dict[str, object]]:
    """The command, and the settings that `torchmend_runtime.notebook` reads."""
    if (at := named_in(command)) is None:
        return list(command), {}
    script = _script(command[at])
    cells = [
        {
            "number": cell.number,
            "start": cell.start,
            "end": cell.start + len(cell.lines),
            "magic": magics.cell_magic("\n".join(map(magics.as_written, cell.lines))),
        }
        for cell in notebook.cells_in(script)
    ]
    lines = script.split("\n")
    shown = list(map(magics.as_written, lines))
    return [*command[:at], "-c", _START, *command[at:]], {
        "notebook": {"lines": lines, "shown": shown, "cells": cells}
    }
