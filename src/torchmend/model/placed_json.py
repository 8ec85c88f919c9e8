"""Parses JSON so that every string knows where it stands, which neither nbformat nor msgspec tells."""

import json
import json.decoder
import json.scanner
from typing import Any


class Placed(str):
    line: int
    start: int  # the offsets of its quotes: at the first, and after the last
    end: int


def parse(text: str) -> Any:  # noqa: ANN401 - JSON
    position, line = 0, 1

    def scan_string(source: str, start: int, strict: bool) -> tuple[str, int]:
        nonlocal position, line
        line += source.count("\n", position, start)
        position = start
        value, end = json.decoder.scanstring(source, start, strict)  # type: ignore[attr-defined]
        placed = Placed(value)
        placed.line, placed.start, placed.end = line, start - 1, end
        return placed, end

    decoder: Any = json.JSONDecoder(strict=False)
    decoder.parse_string = scan_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)
