"""Finds the place for an import or an #include that a change needs."""

import re
import sys

from torchmend.model.source import Splice

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LONG_STRING = re.compile(r""""{3}.*?"{3}|'{3}.*?'{3}""", re.DOTALL)
_DIRECTIVE = re.compile(r"[ \t]*#[ \t]*(\w+)")
_IMPORT = re.compile(r"^(?<!\\\n)([ \t]*)(?=import |from [\w.]+ import )\w+ +(\w+).*", re.MULTILINE)
_PYTHON_PRELUDE = re.compile(
    r"""(?:[ \t]*(?:\#[^\n]*)?\n)*
    (?:[rRuU]?(?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')[ \t]*(?:\#[^\n]*)?\n)?
    (?:(?:[ \t]*(?:\#[^\n]*)?\n)*from[ \t]+__future__[ \t]+import[ \t]*(?:\([^)]*\))?(?:\\\n|[^\n])*\n)*
    (?:[ \t]*\n)*""",
    re.DOTALL | re.VERBOSE,
)


def _imports_in_force(text: str, used_at: int) -> list[re.Match[str]]:
    """The import lines ahead of a use whose block also holds the use."""
    code = _LONG_STRING.sub(lambda match: " " * len(match[0]), text)[: used_at + 1]
    return [
        one
        for one in _IMPORT.finditer(code)
        if not one[1] or not re.search(rf"\n(?!{one[1]}|[ \t]*[\n#)])", code[one.start() :])
    ]


def _for_import(text: str, line: str, used_at: int) -> Splice | None:
    """A library is imported beside its own import, since what stands above that may prepare for it."""
    code = _LONG_STRING.sub("", text[:used_at])
    if f"\n{line}\n" in f"\n{code}" or re.search(
        rf"^import (?:[\w.]+, *)*{re.escape(line.partition(' ')[2])}[ \t]*(?:[,#].*)?$",
        code,
        re.MULTILINE,
    ):
        return None
    package = re.split(r"[ .]", line)[1]
    if package not in sys.stdlib_module_names:
        found = _imports_in_force(text, used_at)
        if any(one[0].strip() == line for one in found):
            return None
        others = [one for one in found if not one[1] and one[2] not in sys.stdlib_module_names]
        for one in (*(one for one in found if one[2] == package), *others):
            return Splice(one.start(), one.start(), f"{one[1]}{line}\n")
    prelude = _PYTHON_PRELUDE.match(text)
    at = min(prelude.end() if prelude else 0, text.rfind("\n", 0, used_at) + 1)
    return Splice(at, at, f"{line}\n")


def _for_include(text: str, line: str, used_at: int) -> int | None:
    """Picks the place after the last of the file's opening #includes whose #if blocks also hold the use."""
    code = _COMMENT.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)[:used_at]
    header = line.partition(" ")[2][1:-1]
    places: list[int | None] = [0]  # one for each open block; None once the header is there
    position, opening = 0, True
    for source_line in re.findall(r"(?:\\\n|[^\n])*\n", code):
        position += len(source_line)
        directive = _DIRECTIVE.match(source_line)
        name = directive[1] if directive else ""
        if name.startswith("if"):
            places.append(position if opening and places[-1] is not None else places[-1])
        elif name in ("else", "elif") and places[1:]:
            places[-1] = position if opening and places[-2] is not None else places[-2]
        elif name == "endif" and places[1:]:
            places.pop()
        elif name == "include" and re.search(rf'[<"]{re.escape(header)}[>"]', source_line):
            places[-1] = None
        elif name in ("include", "pragma", "define") and opening and places[-1] is not None:
            places[-1] = position if name == "include" or len(source_line.split()) == 2 else places[-1]
        elif not name and source_line.strip():
            opening = False
    return places[-1]


def providing(text: str, line: str, used_at: int) -> Splice | None:
    """Adds `line` ahead of the offset `used_at`. None if the file has it there already."""
    if not line.startswith("#"):
        return _for_import(text, line, used_at)
    at = _for_include(text, line, used_at)
    return None if at is None else Splice(at, at, line + "\n")
