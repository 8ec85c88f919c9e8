"""Reads one file of COCO annotations."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torchmend.evidence.labels.items import Item
from torchmend.evidence.labels.listing import UnreadableError, read_bytes
from torchmend.evidence.labels.tally import Reading
from torchmend.evidence.labels.yolo import new_label
from torchmend.model.charset import encoding_of
from torchmend.model.labels import Flaw, Scheme, Source
from torchmend.model.recode import Recode
from torchmend.model.text import Text, shorten

MAX_BYTES = 2 << 30
_SLACK = 1.0  # pixels

Entry = dict[str, Any]


def _text(path: str) -> tuple[str, str | None]:
    """Also returns the codec that gives the file's bytes back, if its letters may have been misread."""
    data = read_bytes(path, MAX_BYTES)
    encoding = encoding_of(data)
    with suppress(UnicodeError):  # Big5 and Shift JIS pass for GB 18030, but seldom for its common part.
        return data.decode("gb2312" if encoding == "gb18030" else encoding), None
    return data.decode(encoding, "surrogateescape"), encoding


def _load(text: str, hook: Callable[[Entry], Entry] | None = None) -> Entry:
    try:
        data = json.loads(text.removeprefix("\ufeff"), object_hook=hook)
    except (ValueError, RecursionError, MemoryError) as error:
        raise UnreadableError(Text("not valid JSON: {reason}", reason=shorten(str(error), 120))) from error
    if not isinstance(data, dict) or not any(
        isinstance(data.get(key), list) for key in ("annotations", "categories")
    ):
        raise UnreadableError(Text("not in COCO's form, which has `images`, `annotations` and `categories`"))
    return data


def _slim(entry: Entry) -> Entry:
    """Outlines are most of a file, and would take several times its size in memory."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
    return entry


def _entries(data: Entry, key: str) -> list[Entry]:
    found = data.get(key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _objects(data: Entry) -> Iterator[Entry]:
    """A panoptic annotation holds its objects, and a caption has none."""
    for entry in _entries(data, "annotations"):
        if "segments_info" in entry:
            for segment in _entries(entry, "segments_info"):
                segment.setdefault("image_id", entry.get("image_id"))
                yield segment
        elif "caption" not in entry or "category_id" in entry:
            yield entry


def _whole(value: object) -> int | None:
    is_whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole and isinstance(value, int | float) else None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e15 and not math.isnan(value)


def _key(value: object) -> object:
    return repr(value) if isinstance(value, list | dict) else value


def _box_fault(box: object, image: Entry) -> tuple[Flaw, Text] | None:
    if box in (None, []):
        return None
    if not isinstance(box, list) or len(box) not in (4, 5) or not all(map(_is_number, box)):
        return Flaw.MALFORMED, Text("`bbox` is not four numbers")
    x, y, width, height = box[:4]
    if width <= 0 or height <= 0:
        return Flaw.OUTSIDE, Text("a box without width or height")
    across, down = image.get("width", ""), image.get("height", "")
    is_upright = len(box) == 4  # a fifth number turns the box
    if (
        is_upright
        and _is_number(across)
        and _is_number(down)
        and max(-x, -y, x + width - across, y + height - down) > _SLACK
    ):
        return Flaw.OUTSIDE, Text(
            "the box {box} leaves its image of {size}", box=box, size=f"{across}x{down}"
        )
    return None


def read_coco(source: Source, recode: Recode, item: Item) -> Reading:
    reading, scheme = Reading(item.path), source.scheme
    try:
        data = _load(_text(item.path)[0], _slim)
    except UnreadableError as error:
        return reading.flag(Flaw.UNREADABLE, error.message)

    def flag(flaw: Flaw, entry: Entry, text: Text) -> None:
        name = shorten(str(entry.get("id")), 40)
        reading.flag(flaw, Text("annotation {id}: {fault}", id=name, fault=text))

    ids = (_whole(entry.get("id")) for entry in _entries(data, "categories"))
    reading.categories = {new_label(id, recode, scheme) for id in ids if id is not None}
    images = {_key(entry.get("id")): entry for entry in _entries(data, "images")}
    labels: Counter[int] = Counter()
    seen = set()
    for entry in _objects(data):
        if (label := _whole(entry.get("category_id"))) is None:
            flag(Flaw.MALFORMED, entry, Text("`category_id` is not a whole number"))
        else:
            labels[label := new_label(label, recode, scheme)] += 1
            if labels[label] == 1 and label not in reading.categories:
                flag(Flaw.UNDECLARED, entry, Text("category {label}", label=label))
            elif labels[label] == 1 and not 0 <= label < scheme.classes:
                flag(Flaw.STRAY, entry, Text("category {label}", label=label))
        if (image := images.get(_key(entry.get("image_id")))) is None:
            flag(Flaw.MALFORMED, entry, Text("its `image_id` is not among the `images`"))
        elif fault := _box_fault(entry.get("bbox"), image):
            flag(fault[0], entry, fault[1])
    for entry in _entries(data, "annotations"):
        if "id" in entry and _key(entry["id"]) in seen:
            flag(Flaw.MALFORMED, entry, Text("its id is used twice, so pycocotools loses one of the two"))
            break
        seen.add(_key(entry.get("id")))
    reading.count(labels)
    return reading


def corrected(path: str, recode: Recode, scheme: Scheme) -> bytes:
    """Returns the renumbered file. Of several categories that get the same id, the first is kept."""
    text, kept = _text(path)
    data = _load(text)
    annotations = _entries(data, "annotations")
    segments = [segment for entry in annotations for segment in _entries(entry, "segments_info")]
    for key, entries in (("category_id", annotations + segments), ("id", _entries(data, "categories"))):
        for entry in entries:
            if (label := _whole(entry.get(key))) is not None:
                entry[key] = new_label(label, recode, scheme)
    merged: dict[object, Entry] = {}
    for entry in _entries(data, "categories"):
        merged.setdefault(_key(entry.get("id")), entry)
    data["categories"] = list(merged.values())
    return json.dumps(data, ensure_ascii=not kept).encode(kept or "ascii", "surrogateescape")
