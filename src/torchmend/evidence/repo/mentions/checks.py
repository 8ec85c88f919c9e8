"""Ports TH's errors and checks. Their messages were formats for printf, and torch's are streamed."""

import re

from torchmend.evidence.repo.mentions.cpp import Call, CppFile, is_pure
from torchmend.model.source import LOST_COMMENT, SIDE_EFFECT, Mend, Splice

_EXCEPTION = "#include <c10/util/Exception.h>"
_LITERALS = re.compile(r'(?:"(?:\\.|[^"\\\n])*"[\s\\]*)+')
_CONVERSION = re.compile(r"(%(?:%|l{0,2}[diu]|z[du]|[sc])?)")
# A stream would print a small integer as a letter, and an enumeration by its name.
_CASTS = {"%d": "int", "%i": "int", "%u": "unsigned", "%c": "char"}


def _streamed(template: str, values: list[str]) -> str | None:
    """Turns a printf format into streamed arguments, or returns None if the output might differ."""
    if not _LITERALS.fullmatch(template):
        return None if values or "__VA_ARGS__" in template or "#" in template else template
    pieces, left = [""], values[::-1]
    for at, part in enumerate(_CONVERSION.split(template)):
        if at % 2 == 0 or part == "%%":
            pieces[-1] += "%" if at % 2 else part
        elif part == "%" or not left or "__VA_ARGS__" in left[-1]:
            return None
        else:
            value = left.pop()
            pieces[-1] += '"'
            pieces += [f"{_CASTS[part]}({value})" if part in _CASTS else value, '"']
    return None if left else ", ".join(piece for piece in pieces if piece != '""') or '""'


def _message(file: CppFile, call: Call, first: int) -> tuple[str, tuple[str, ...]]:
    """Builds the message from the arguments that start at `first`, and lists the headers that it needs."""
    template, *values = call.arguments[first:]
    if streamed := _streamed(template, values):
        return streamed, (_EXCEPTION,)
    printed = f"snprintf(text_, sizeof text_, {file.text[call.spans[first][0] : call.spans[-1][1]]});"
    new = f"[&] {{ char text_[2048]; {printed} return std::string(text_); }}()"
    return new, (_EXCEPTION, "#include <cstdio>")


def _is_statement(file: CppFile, call: Call) -> bool:
    """Whether an `if` can stand here, as torch's macros are one. The end of a macro may precede an `else`."""
    before = file.code[max(call.start - 200, 0) : call.start].rstrip(" \t\n\\")
    starts = not before or re.search(r"(?:[;{})]|\belse|\n[ \t]*#.*)$", before) is not None
    return starts and re.compile(r"[ \t]*;(?![\s\\]*else\b)").match(file.code, call.end) is not None


def _placed(file: CppFile, call: Call, statement: str) -> Splice:
    return Splice(
        call.start, call.end, statement if _is_statement(file, call) else f"[&] {{ {statement}; }}()"
    )


def _failing(file: CppFile, call: Call, condition: str, first: int, risk: str = "") -> Mend | None:
    if not call.arguments[first:]:
        return None
    message, needs = _message(file, call, first)
    if file.text[call.start : call.end] != file.live[call.start : call.end]:
        risk = risk or LOST_COMMENT
    return Mend((_placed(file, call, f"TORCH_CHECK({condition}, {message})"),), needs, risk)


def error(file: CppFile, match: re.Match[str]) -> Mend | None:
    call = file.call_at(match.start(), match.end())
    return call and _failing(file, call, "false", 0)


def argument_check(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Ports `THArgCheck`. TH always evaluated all its arguments, and torch does so only on failure."""
    call = file.call_at(match.start(), match.end())
    if not call or not call.arguments:
        return None
    risk = "" if all(map(is_pure, call.arguments[1:])) else SIDE_EFFECT
    return _failing(file, call, call.arguments[0], 2, risk)


def assertion(file: CppFile, match: re.Match[str]) -> Mend | None:
    call = file.call_at(match.start(), match.end())
    if not call or not call.arguments:
        return None
    if call.arguments[1:]:
        return _failing(file, call, call.arguments[0], 1)
    return Mend((_placed(file, call, f"TORCH_CHECK({call.arguments[0]})"),), (_EXCEPTION,))


def warning(file: CppFile, match: re.Match[str]) -> Mend | None:
    """`TORCH_WARN` brings a semicolon of its own. Without a call, this is a macro's alias."""
    call = file.call_at(match.start(), match.end())
    if not call or _is_statement(file, call):
        return Mend((Splice(match.start(), match.end(), "TORCH_WARN"),))
    return Mend((_placed(file, call, f"TORCH_WARN{file.text[call.opened - 1 : call.end]}"),))
