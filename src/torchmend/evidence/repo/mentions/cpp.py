"""Calls and statements of C++ and CUDA source, read by their brackets.

The CUDA grammar does not look inside macros, which hold 47 of 1,036 uses of old APIs in real repositories.
"""

import re
from typing import NamedTuple

from torchmend.evidence.repo import native_source
from torchmend.evidence.repo.texts import File
from torchmend.model.source import Splice

_LONGEST_CALL = 200_000
_OPENS_TEMPLATE = re.compile(r"\w<[\w\s:,*]{1,80}>\s*(?:\(|::|\{)")
_CHANGES = re.compile(r"\+\+|--|(?:<<|>>|[^=!<>])=(?!=)")
_CALLED = re.compile(r"(\w+)\s*(?:<[\w\s:,*]{1,80}>\s*)?\(")
_ONLY_READS = re.compile(
    r"size(?:s|of)?|strides?|n?[dD]im(?:ension)?|numel|data(?:_ptr)?|select|c_str|toString|(?:scalar_)?type|is_\w+"
    r"|get_device|min|max|int|long|u?int\d+_t|size_t|float|double|\w+_cast|cudaGetErrorString"
)


class Call(NamedTuple):
    start: int  # of the name
    opened: int  # just after the opening parenthesis
    end: int
    spans: list[tuple[int, int]]  # of each argument, without the space around it
    arguments: list[str]


class CppFile(File):
    def __init__(self, file: File) -> None:
        super().__init__(file.path, file.text)
        self.live = native_source.unconditional(file.text)  # what every release of torch compiles
        self.code = native_source.without_strings(self.live)

    def call_at(self, start: int, name_end: int) -> Call | None:
        opening = re.compile(r"[\s\\]*\(").match(self.code, name_end)
        end = opening and native_source.closing(self.code, opening.end() - 1, _LONGEST_CALL)
        if not opening or not end:
            return None
        cuts, depth, skip_to = [opening.end() - 1], 0, 0
        for mark in re.compile(r"[][(){},<]").finditer(self.code, opening.end(), end - 1):
            if mark[0] == "<" and (template := _OPENS_TEMPLATE.match(self.code, mark.start() - 1)):
                skip_to = template.end()
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if mark[0] == "," and not depth and mark.start() >= skip_to:
                cuts.append(mark.start())
        spans = []
        for after, stop in zip(cuts, [*cuts[1:], end - 1], strict=True):
            raw = self.live[after + 1 : stop]
            if stripped := raw.strip(" \t\n\\"):
                begin = after + 1 + raw.index(stripped)
                spans.append((begin, begin + len(stripped)))
        return Call(start, opening.end(), end, spans, [self.text[begin:stop] for begin, stop in spans])

    def removal(self, start: int, end: int) -> Splice:
        """Removes the span. If only a comment shares its line, the whole line goes."""
        line_start = self.text.rfind("\n", 0, start) + 1
        rest = re.compile(r"[ \t]*(?://[^\n]*)?(?:\n|\Z)").match(self.text, end)
        if rest and not self.text[line_start:start].strip():
            return Splice(line_start, rest.end(), "")
        return Splice(start, end, "")


def operand(expression: str) -> str:
    """Puts the expression in parentheses, unless it is a name or a number."""
    return expression if re.fullmatch(r"[\w.]+", expression) else f"({expression})"


def is_pure(expression: str) -> bool:
    """Whether working it out twice, or not at all, changes nothing. Only a few calls are known to."""
    code = native_source.without_strings(expression)
    return not _CHANGES.search(code) and all(map(_ONLY_READS.fullmatch, _CALLED.findall(code)))
