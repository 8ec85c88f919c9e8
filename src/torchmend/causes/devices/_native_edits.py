"""What the edits of an extension's source share."""

import re

from torchmend.model.edits import Situation
from torchmend.model.source import NativeBuild, Splice
from torchmend.model.versions import numbers

_TORCH_HEADER = re.compile(r"""#\s*include\s*[<"](?:torch|ATen|c10)/""")
_LINE_END = re.compile(r"[ \t]*(?://[^\n]*[^\\\n])?(?=\n)")


def indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset + 1]
    return line[: len(line) - len(line.lstrip(" \t"))]


def statement_after(text: str, offset: int, indent: str, statement: str) -> Splice:
    """On a line of its own if the line at `offset` ends there, else on that line."""
    end = _LINE_END.match(text, offset)
    return (
        Splice(end.end(), end.end(), f"\n{indent}{statement}")
        if end
        else Splice(offset, offset, f" {statement}")
    )


def can_edit(situation: Situation, build: NativeBuild, text: str) -> bool:
    """The new lines need ATen's and c10's headers, which torch has from 1.0."""
    is_too_old = situation.facts.torch is not None and numbers(situation.facts.torch) < (1, 0)
    return not is_too_old and (build.by_torch or _TORCH_HEADER.search(text) is not None)
