"""A Jupyter notebook as one Python script, which every reader and every edit of source can work on.

Each code cell becomes a comment with its number, and then its lines. Inside torchmend a place in a notebook
is a line of that script. `commands/cells.py` turns it into a cell and a line before a user sees it.
"""

import difflib
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchmend.model import magics
from torchmend.model.charset import encoding_of
from torchmend.model.placed_json import Placed, parse
from torchmend.model.text import Text

SUFFIX = ".ipynb"
MAX_BYTES = 64 << 20  # It is parsed whole, with its pictures.
_HEAD = "#\u241d cell "
_ESCAPED_LINE = re.compile(r"((?:[^\\]|\\(?!n|u000[aA]).)*)(\\n|\\u000[aA]|$)", re.DOTALL)


class Cell(NamedTuple):
    number: int  # among all cells, from 1
    start: int  # the script's line before its first
    lines: list[str]  # as Python


def _sources(text: str) -> Iterator[tuple[int, str]]:
    from nbformat import convert, reader, versions  # It is slow to import.

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            notebook: Any = convert(reader.reads(text), max(versions))  # type: ignore[no-untyped-call]
        language = notebook.metadata.get("kernelspec", {}).get("language", "python")
        cells = [(cell.cell_type, cell.source + "") for cell in notebook.cells]
    except Exception as error:  # nbformat raises whatever a malformed notebook leads to
        raise ValueError(Text("it is no Jupyter notebook")) from error
    if "python" in str(language).lower():
        yield from ((number, source) for number, (kind, source) in enumerate(cells, 1) if kind == "code")


def script_of(text: str) -> str:
    """It is empty for another language's notebook. Raises ValueError if `text` is no notebook."""
    lines = []
    for number, source in _sources(text.removeprefix("\ufeff")):
        lines += [f"{_HEAD}{number}", *magics.as_python(re.sub(r"\r\n?", "\n", source))]
    return "".join(f"{line}\n" for line in lines)


def script_in(data: bytes) -> str:
    """From the file's bytes. The ValueError has the reason, for the user."""
    if len(data) > MAX_BYTES:
        raise ValueError(Text("it is larger than 64 MiB; clear its outputs"))
    return script_of(data.decode(encoding_of(data), errors="replace"))


def cells_in(script: str) -> list[Cell]:
    """What an edit has put above the first cell belongs to that."""
    cells: list[Cell] = []
    above: list[str] = []
    for at, line in enumerate(script.split("\n")[:-1], 1):
        if line.startswith(_HEAD):
            cells.append(Cell(int(line[len(_HEAD) :]), at, [] if cells else above))
        else:
            (cells[-1].lines if cells else above).append(line)
    return cells


def cell_at(script: str, line: int) -> tuple[int | None, int]:
    """The cell that holds this line of the script, and the line in that cell."""
    cell = next((one for one in reversed(cells_in(script)) if one.start <= line), None)
    return (cell.number, max(line - cell.start, 1)) if cell else (None, line)


def shell_script(script: str) -> str:
    """The notebook's shell commands, each at its line of the script."""
    return "\n".join(line for cell in cells_in(script) for line in ("", *magics.shell_lines(cell.lines)))


def _strings(saved: Any, cell: int) -> list[Placed]:  # noqa: ANN401 - JSON
    source = saved["cells"][cell - 1]["source"]
    return source if isinstance(source, list) else [source]


def line_in_file(text: str, cell: int, line: int) -> int | None:
    """Where the JSON holds that line of that cell."""
    try:
        strings = _strings(parse(text.removeprefix("\ufeff")), cell)
        return strings[min(line, len(strings)) - 1].line
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _stored(text: str, strings: list[Placed], new: list[str]) -> str:
    """The JSON from the cell's first string to its last. A line that has not changed keeps its escapes."""
    escaped = "".join(text[one.start + 1 : one.end - 1] for one in strings)
    old = "".join(strings).split("\n")
    saved = [match[1] for match in _ESCAPED_LINE.finditer(escaped)][: len(old)]
    ending = "\\r" if "\r\n" in "".join(strings) else ""
    is_ascii = text.isascii() and re.search(r"\\u(?!00[0-7])", text) is not None
    lines: list[str] = []
    matcher = difflib.SequenceMatcher(None, [one.removesuffix("\r") for one in old], new, autojunk=False)
    for kind, start, stop, new_start, new_stop in matcher.get_opcodes():
        ends = (ending if at + 1 < len(new) else "" for at in range(new_start, new_stop))
        written = (json.dumps(one, ensure_ascii=is_ascii)[1:-1] for one in new[new_start:new_stop])
        lines += saved[start:stop] if kind == "equal" else map(str.__add__, written, ends)
    before = re.search(r"\[(\s*)\Z", text[max(strings[0].start - 200, 0) : strings[0].start])
    if before is None:  # The source is one string.
        return '"' + "\\n".join(lines) + '"'
    gap = text[strings[0].end : strings[1].start] if strings[1:] else "," + before[1]
    return gap.join(
        [
            *(f'"{one}\\n"' for one in lines[:-1]),
            *(f'"{one}"' for one in lines[-1:] if one or len(lines) == 1),
        ]
    )


def with_script(text: str, script: str) -> str:
    """The notebook with an edited script. Only the lines that differ change. May raise ValueError."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text, wanted = text.removeprefix(mark), cells_in(script)
    saved, old = parse(text), cells_in(script_of(text))
    if "cells" not in saved or [one.number for one in old] != [one.number for one in wanted]:
        raise ValueError("an edit across cells, or a format before 4")
    for before, after in reversed(list(zip(old, wanted, strict=True))):
        if before.lines != after.lines:
            if not (strings := _strings(saved, after.number)):
                raise ValueError("an empty cell")
            stored = _stored(text, strings, list(map(magics.as_written, after.lines)))
            text = text[: strings[0].start] + stored + text[strings[-1].end :]
    return mark + text
