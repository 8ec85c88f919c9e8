"""The part of a C++ or CUDA file that is compiled whatever the torch release.

The CUDA grammar takes the body of a macro as plain text, and so missed comments in 8 of 678 real files.
That is why comments and strings are found by a pattern here.
"""

import re

SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp"})

_STRING_OR_COMMENT = re.compile(
    r"""["](?:\\.|[^"\\\n]){0,2000}"|'(?:\\.|[^'\\\n])'|(//[^\n]*|/\*.*?(?:\*/|\Z))""", re.DOTALL
)
_PARENTHESIS = re.compile(r"[()]")
_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b(.*)")
_ASKS_FIRST = re.compile(
    r"(?:TORCH|ATEN)\w*_(?:VERSION|MAJOR|MINOR)|VERSION_G[ET]|__has_include"
    r"|\b(?:(?:AT|TORCH)_(?:CHECK|WARN)|THCudaCheck|THCCeilDiv)\b"
)


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda m: blank(m[0]) if m[1] else m[0], text)


def without_strings(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda m: blank(m[0]), code)


def unconditional(text: str, *, dead_only: bool = False) -> str:
    """Blank out comments, `#if 0` and the branches of tests on torch's version. Offsets stay as they were."""
    text = without_comments(text)
    lines, open_blocks = [], []  # each open #if is "asks", "dead" or ""
    for line in text.split("\n"):
        if directive := _DIRECTIVE.match(line):
            name, condition = directive.groups()
            asks = not dead_only and _ASKS_FIRST.search(condition)
            kind = "asks" if asks else "dead" if condition.strip() == "0" else ""
            if name.startswith("if"):
                open_blocks.append(kind)
            elif open_blocks and name == "endif":
                open_blocks.pop()
            elif open_blocks and open_blocks[-1] != "asks":
                open_blocks[-1] = kind
        lines.append(" " * len(line) if any(open_blocks[:64]) else line)
    return "\n".join(lines)


def closing(code: str, opening: int, limit: int = 20_000) -> int | None:
    """The offset just after the parenthesis that closes the one at `opening`."""
    depth = 0
    for match in _PARENTHESIS.finditer(code, opening, opening + limit):
        depth += 1 if match[0] == "(" else -1
        if not depth:
            return match.end()
    return None
