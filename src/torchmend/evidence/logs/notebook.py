"""The outputs of a Jupyter notebook, each line numbered by its place in the notebook's file."""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from typing import Any

MAX_BYTES = 64 << 20  # a notebook is parsed whole


def looks_like_notebook(head: bytes) -> bool:
    return (
        re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells|nbformat|nbformat_minor|metadata)"\s*:', head)
        is not None
    )


class _Placed(str):
    line: int


def _parse(text: str) -> Any:  # noqa: ANN401 - JSON
    """Parses JSON so that every string knows its line, which neither nbformat nor msgspec tells."""
    position, line = 0, 1

    def scan_string(source: str, start: int, strict: bool) -> tuple[str, int]:
        nonlocal position, line
        line += source.count("\n", position, start)
        position = start
        value, end = json.decoder.scanstring(source, start, strict)  # type: ignore[attr-defined]
        placed = _Placed(value)
        placed.line = line
        return placed, end

    decoder: Any = json.JSONDecoder(strict=False)
    decoder.parse_string = scan_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _strings(cells: object) -> Iterator[object]:
    for cell in _items(cells):
        for output in _items(cell.get("outputs")) if isinstance(cell, dict) else ():
            if not isinstance(output, dict):
                continue
            data = output.get("data")
            yield from _items(output.get("text"))
            yield from _items(data.get("text/plain")) if isinstance(data, dict) else ()
            yield from _items(output.get("traceback"))
            if isinstance(name := output.get("ename"), _Placed) and not output.get("traceback"):
                message = _Placed(f"{name}: {output.get('evalue', '')}")
                message.line = name.line
                yield message


def outputs(text: str) -> list[tuple[int, str]] | None:
    """Returns the output lines with their line numbers, or None if `text` is not a whole notebook."""
    try:
        notebook = _parse(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(notebook, dict) or "cells" not in notebook:
        return None
    return [
        (string.line, line)
        for string in _strings(notebook["cells"])
        if isinstance(string, _Placed)
        for line in string.removesuffix("\n").split("\n")
    ]
