"""Reads one file of YOLO labels: boxes, polygons, oriented boxes or keypoints, one object on each line.

The rules are those of `verify_image_label` in YOLOv5 and in Ultralytics, which leave out an image whose
file they refuse.
"""

import codecs
import math
import re
from collections import Counter

from torchmend.evidence.encoding import lines_of
from torchmend.evidence.labels.items import Item
from torchmend.evidence.labels.listing import UnreadableError, read_text
from torchmend.evidence.labels.tally import Reading
from torchmend.model.findings import Location
from torchmend.model.labels import Flaw, Instance, Scheme, Source
from torchmend.model.recode import Recode
from torchmend.model.text import Text, shorten

MAX_BYTES = 16 << 20
_SLACK = 0.01  # recent releases of Ultralytics allow as much
_ROUNDING = 2**-24  # the loaders read float32
_BOX = 5  # columns


def new_label(label: int, recode: Recode, scheme: Scheme) -> int:
    if recode.other is not None and label not in recode.values and not 0 <= label < scheme.classes:
        return recode.other
    return recode.values.get(label, label)


def _numbers(words: list[str]) -> list[float] | None:
    try:
        numbers = list(map(float, words))
    except ValueError:
        return None
    return numbers if math.isfinite(sum(numbers)) else None


def _keypoints(row: list[float], scheme: Scheme) -> list[float] | None:
    """Returns their coordinates, if the config gives keypoints or every third number is a visibility."""
    rest = row[_BOX:]
    if scheme.keypoints:
        return rest[0 :: scheme.keypoint_size] + rest[1 :: scheme.keypoint_size]
    may_be_polygon = len(row) % 2 and not _beyond(rest or [0], 0)
    if rest and not may_be_polygon and len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:
        return [max(number, 0) for number in rest[0::3] + rest[1::3]]  # some forks take -1 for an absent one
    return None


def _around(polygon: list[float]) -> list[float]:
    """Returns the box that the loaders make of a polygon, and check in its place."""
    xs, ys = polygon[0::2], polygon[1::2]
    return [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]


def _beyond(values: list[float], slack: float) -> bool:
    return min(values) < -slack or max(values) > 1 + slack + _ROUNDING


def _out_of_range(values: list[float]) -> Text:
    worst = max(values, key=lambda value: abs(value - 0.5))
    return Text("the coordinate {value} is not between 0 and 1", value=f"{worst:.8g}")


def _row_flaw(row: list[float], scheme: Scheme) -> tuple[Flaw, Text] | None:
    keypoints, is_odd = _keypoints(row, scheme), len(row) % 2 == 0
    if len(row) < _BOX or scheme.keypoints not in (None, len(row) - _BOX) or (is_odd and keypoints is None):
        wanted = _BOX + (scheme.keypoints or 0)
        return Flaw.MALFORMED, Text("columns: {count}, not {wanted}", count=len(row), wanted=wanted)
    is_polygon = keypoints is None and len(row) > _BOX
    box = _around(row[1:]) if is_polygon else row[1:_BOX]
    checked = box + (keypoints or [])
    written = row[1:] if is_polygon else checked
    if _beyond(checked, _SLACK):
        return Flaw.MALFORMED, _out_of_range(written)
    if min(box[2:]) < 0:
        return Flaw.MALFORMED, Text("a box with a negative width or height")
    if _beyond(checked, 0):
        return Flaw.BORDERLINE, _out_of_range(written)
    if min(box[2:]) == 0:
        return Flaw.OUTSIDE, Text("a box without width or height")
    return (Flaw.OUTSIDE, _out_of_range(written)) if _beyond(written, _SLACK) else None


def _compare_rows(reading: Reading, lines: dict[int, int], fixed: int | None) -> None:
    """`lines` gives the first line with each number of columns. Only polygons may differ in length.

    `fixed` is the length of the first row that is no polygon.
    """
    if not lines:
        return
    first = next(iter(lines))
    if fixed is None or len(lines) == 1:
        text = Text("boxes") if first == _BOX else Text("polygons or keypoints")
        reading.first_row = first == _BOX, Instance(Location(reading.path, lines[first]), text)
        return
    other = fixed if fixed != first else list(lines)[1]
    text = Text("{count} columns, and {first} on line {line}", count=other, first=first, line=lines[first])
    reading.flag(Flaw.MIXED, text, lines[other])


def _check_text(reading: Reading, data: bytes, lines: list[str]) -> None:
    """Flags what we can read but YOLO's stricter loaders cannot."""
    filled = [number for number, line in enumerate(lines, 1) if line.strip()]
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        reading.flag(Flaw.WIDE, Text("saved as UTF-16 or UTF-32"))
    elif data.startswith(codecs.BOM_UTF8):
        reading.flag(Flaw.BORDERLINE, Text("it starts with a byte-order mark"), 1)
    for number in range(filled[0], filled[-1]) if filled else ():
        if lines[number - 1].isspace():
            reading.flag(Flaw.BORDERLINE, Text("a line of nothing but spaces"), number)


def read_yolo(source: Source, recode: Recode, item: Item) -> Reading:
    reading, scheme = Reading(item.path), source.scheme
    try:
        data = read_text(item.path, MAX_BYTES)
    except UnreadableError as error:
        return reading.flag(Flaw.UNREADABLE, error.message)
    lines = lines_of(data)
    _check_text(reading, data, lines)
    labels: Counter[int] = Counter()
    columns: dict[int, int] = {}
    fixed = None
    for number, line in enumerate(lines, 1):
        if not (words := line.split()):
            continue
        row = _numbers(words)
        if row is None or not row[0].is_integer():
            text = Text("not a class number followed by numbers: `{line}`", line=shorten(line.strip(), 60))
            reading.flag(Flaw.MALFORMED, text, number)
            continue
        labels[label := new_label(int(row[0]), recode, scheme)] += 1
        if not 0 <= label < scheme.classes:
            reading.flag(Flaw.STRAY, Text("class {label}", label=shorten(str(label), 20)), number)
        if flaw := _row_flaw(row, scheme):
            reading.flag(*flaw, number)
        if not flaw or flaw[0] != Flaw.MALFORMED:
            columns.setdefault(len(row), number)
            if fixed is None and (len(row) == _BOX or _keypoints(row, scheme)):
                fixed = len(row)
    _compare_rows(reading, columns, fixed)
    reading.count(labels)
    return reading


def corrected(path: str, recode: Recode, scheme: Scheme) -> bytes:
    """Only the class of each line changes."""

    def renumbered(match: re.Match[str]) -> str:
        row = _numbers([match[0]])
        return str(new_label(int(row[0]), recode, scheme)) if row and row[0].is_integer() else match[0]

    lines = lines_of(read_text(path, MAX_BYTES))
    return "".join(re.sub(r"\S+", renumbered, line, count=1) + "\n" for line in lines).encode()
