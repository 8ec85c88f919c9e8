"""The outputs of a Jupyter notebook, each line numbered by its place in the notebook's file."""

import re
from collections.abc import Iterator
from typing import Any

from torchmend.model.placed_json import Placed, parse

MAX_BYTES = 64 << 20  # a notebook is parsed whole


def looks_like_notebook(head: bytes) -> bool:
    return (
        re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells|nbformat|nbformat_minor|metadata)"\s*:', head)
        is not None
    )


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
            if isinstance(name := output.get("ename"), Placed) and not output.get("traceback"):
                message = Placed(f"{name}: {output.get('evalue', '')}")
                message.line = name.line
                yield message


def outputs(text: str) -> list[tuple[int, str]] | None:
    """Returns the output lines with their line numbers, or None if `text` is not a whole notebook."""
    try:
        notebook = parse(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(notebook, dict) or "cells" not in notebook:
        return None
    return [
        (string.line, line)
        for string in _strings(notebook["cells"])
        if isinstance(string, Placed)
        for line in string.removesuffix("\n").split("\n")
    ]
