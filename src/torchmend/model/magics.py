"""Writes IPython's magics and shell escapes as Python, line for line, in a way that can be taken back.

IPython's own translation joins lines and drops the original, so an edit could not be placed by it.
"""

import re
from collections.abc import Iterator

from torchmend.model.syntax import syntax_tree_if_valid

# Each stands in a comment after the Python: before the whole original line, or before only its first word.
_WHOLE, _LEAD = "  #\u241f", "  #\u241e"
_HOLDS_PYTHON = ("time", "timeit", "capture", "prun")  # cell magics
_ESCAPE = re.compile(r"(\s*)(?:([\w.]+(?:\s*,\s*[\w.]+)*)\s*=\s*)?(!!?(?!=)|%(?=[A-Za-z]))(.*)")
_TIMED = re.compile(r"(\s*)(%time\s+)([^!%\s].*[^\\])")
_QUESTION = re.compile(r"(\s*)(?:\?\??[\w.*]+|[\w.*]+\?\??)\s*")
_WITHOUT_A_SIGN = re.compile(r"(?:pip|conda|cd|ls|pwd|mkdir|cat|cp|mv|rm|env|run)(?:$|\s+[^\s=])")
_TOKEN = re.compile(r"""\\.|\"{3}|'{3}|["'#()\[\]{}]""")
_SHELL = re.compile(r"\s*(?:[\w., ]+=\s*)?(?:!!?|%(?=pip|conda|mamba|uv)|(?=pip |conda ))")


class _Nesting:
    """Tells whether the next line begins a statement."""

    def __init__(self) -> None:
        self._depth, self._quote, self._goes_on = 0, "", False

    @property
    def is_clear(self) -> bool:
        return not (self._depth > 0 or self._quote or self._goes_on)

    def read(self, line: str) -> None:
        self._goes_on = line.endswith("\\")
        for token in _TOKEN.findall(line):
            if self._quote:
                self._quote = "" if token.startswith(self._quote) else self._quote
            elif token == "#":
                self._goes_on = False
                break
            elif token[0] in "\"'":
                self._quote = token
            elif len(token) == 1:
                self._depth += 1 if token in "([{" else -1
        if len(self._quote) == 1 and not self._goes_on:
            self._quote = ""


def _call(sign: str, words: str, is_kept: bool) -> str:
    if sign == "%":
        name, _, rest = words.partition(" ")
        return f"get_ipython().run_line_magic({name!a}, {rest.strip()!a})"
    return f"get_ipython().{'getoutput' if is_kept or sign == '!!' else 'system'}({words.strip()!a})"


def _of_python(lines: list[str]) -> Iterator[str]:
    nesting, at = _Nesting(), 0
    while at < len(lines):
        line, at = lines[at], at + 1
        is_bare = _WITHOUT_A_SIGN.match(line) and sum(bool(one.strip()) for one in lines) == 1
        is_bare = is_bare and (syntax_tree_if_valid(line) is None or line.startswith(("cd ", "ls ")))
        if not nesting.is_clear:
            nesting.read(line)
            yield line
        elif timed := _TIMED.fullmatch(line):
            nesting.read(timed[3])
            yield f"{timed[1]}{timed[3]}{_LEAD}{timed[2]}"
        elif escape := _ESCAPE.fullmatch("%" + line if is_bare else line):
            indent, names, sign, words = escape.groups()
            more = []
            while words.endswith("\\") and at < len(lines):
                more.append(lines[at])
                words, at = f"{words[:-1]} {lines[at]}", at + 1
            yield f"{indent}{f'{names} = ' if names else ''}{_call(sign, words, bool(names))}{_WHOLE}{line}"
            yield from (_WHOLE + one for one in more)
        elif question := _QUESTION.fullmatch(line):
            yield f"{question[1]}pass{_WHOLE}{line}"
        else:
            nesting.read(line)
            yield line


def cell_magic(source: str) -> tuple[str, str, str] | None:
    """The name, the arguments and the body, if the cell is not Python."""
    found = re.match(r"\s*%%(\S+)(.*)\n?", source)
    if found is None or found[1] in _HOLDS_PYTHON:
        return None
    return found[1], found[2].strip(), source[found.end() :]


def as_python(source: str) -> list[str]:
    """A cell's lines. Those of a cell in another language become comments."""
    lines = source.split("\n")
    if cell_magic(source):
        return [_WHOLE + line for line in lines]
    first = (
        next((at + 1 for at, line in enumerate(lines) if line.strip()), 0)
        if source.lstrip().startswith("%%")
        else 0
    )
    return [*(_WHOLE + line for line in lines[:first]), *_of_python(lines[first:])]


def as_written(line: str) -> str:
    code, mark, original = line.partition(_WHOLE)
    if mark:
        return original
    code, _, lead = line.partition(_LEAD)
    return code[: len(code) - len(code.lstrip())] + lead + code.lstrip()


def shell_lines(python: list[str]) -> Iterator[str]:
    """For each line of a cell as Python, its shell command, or nothing."""
    is_script = goes_on = False
    for line in python:
        original = line.partition(_WHOLE)[2]
        start = _SHELL.match(original)
        yield original[start.end() :] if start else original if is_script or goes_on else ""
        is_script |= bool(re.match(r"\s*%%(?:bash|sh|shell|script (?:ba)?sh)\b", original))
        goes_on = bool(start or goes_on) and original.endswith("\\")
