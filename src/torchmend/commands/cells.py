"""Gives each place in a notebook as a cell and a line, where a report has a line of the notebook's script."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from torchmend.model.findings import Frame, Location
from torchmend.model.rewriting import rewritten

if TYPE_CHECKING:
    from torchmend.commands.arguments import PathLike
    from torchmend.evidence.repo.texts import Texts

T = TypeVar("T")
Scripts = Callable[[], Mapping[str, str]]  # by the notebook's path in the repository
_PLACE = re.compile(r"\.ipynb:(\d+)")


def scripts_in(texts: Texts) -> dict[str, str]:
    return {str(path): file.text for path, file in texts.of_kind("python").items() if path.suffix == ".ipynb"}


def saved_in(repo: PathLike, ignore: Sequence[str] = ()) -> Scripts:
    def read() -> dict[str, str]:
        from torchmend.commands.repository import open_repository

        return scripts_in(open_repository(repo, ignore))

    return read


def in_cells(value: T, scripts: Scripts) -> T:
    """The scripts are asked for only if a notebook is named."""
    known = cache(lambda: sorted(scripts().items(), key=lambda one: -len(one[0])))

    def cell_at(path: str, line: int) -> tuple[int | None, int]:
        from torchmend.model import notebook

        script = next((text for name, text in known() if path.replace("\\", "/").endswith(name)), "")
        return notebook.cell_at(script, line)

    def in_words(match: re.Match[str]) -> str:
        cell, line = cell_at(match.string[: match.start(1) - 1], int(match[1]))
        return str(Location(".ipynb", line, cell))

    def change(one: object) -> object:
        if isinstance(one, Location | Frame) and one.path.endswith(".ipynb") and one.line and not one.cell:
            cell, line = cell_at(one.path, one.line)
            return replace(one, cell=cell, line=line)
        return _PLACE.sub(in_words, one) if type(one) is str else one

    return rewritten(value, change)
