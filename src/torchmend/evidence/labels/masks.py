"""Reads one mask, and compares it with its image."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from torchmend.evidence.labels import edges, pixels
from torchmend.evidence.labels.decoding import Array, Mask, image_size, open_mask
from torchmend.evidence.labels.items import Item
from torchmend.evidence.labels.listing import UnreadableError
from torchmend.evidence.labels.pairing import MASK_SUFFIXES, image_of
from torchmend.evidence.labels.tally import MAX_COLOURS, Reading
from torchmend.model.findings import Location
from torchmend.model.labels import Flaw, Instance, Scheme, Source
from torchmend.model.recode import Recode
from torchmend.model.text import Text, few


def find_image(item: Item, source: Source) -> str | None:
    if item.image_folder:
        return image_of(item.path, item.image_folder, source.suffix)
    return item.image if item.image and os.path.lexists(item.image) else None


def _compare(reading: Reading, values: Array, path: str | None) -> None:
    try:
        header = image_size(path) if path and values.ndim == 2 else None
    except UnreadableError as error:
        reading.flaws[Flaw.UNREADABLE] = Instance(Location(str(path)), error.message)
        return
    if header is None:
        return
    (width, height), turned = header
    reading.compared = True
    if turned and values.shape in ((height, width), (width, height)):
        reading.flag(Flaw.TURNED, Text("its image is `{path}`", path=path))
    elif values.shape != (height, width):
        text = Text(
            "the mask is {mask}, and `{path}` is {image}",
            mask=f"{values.shape[1]}x{values.shape[0]}",
            path=path,
            image=f"{width}x{height}",
        )
        reading.flag(Flaw.SIZE, text)


def _stray_text(bad: Mapping[int, int], uncounted: int) -> Text:
    if not bad:
        return Text("pixels that hold a fraction, NaN or a huge number: {count}", count=f"{uncounted:,}")
    return Text(
        "pixels out of range: {count}, holding {values}",
        count=f"{sum(bad.values()) + uncounted:,}",
        values=few(bad),
    )


def _read_values(reading: Reading, mask: Mask, scheme: Scheme) -> None:
    values = pixels.as_loaded(mask.values, scheme)
    counts, reading.uncounted = pixels.count(values)
    reading.counts = dict(counts)
    bad = {value: counts[value] for value in counts if not 0 <= value < scheme.classes}
    bad.pop(scheme.ignore or 0, None)
    if bad or reading.uncounted:
        flaw, reading.meant = edges.origin(values, pixels.out_of_range(values, scheme), mask.lossy)
        reading.flag(flaw, _stray_text(bad, reading.uncounted))
    meant = set(counts if reading.meant is None else reading.meant)
    reading.mostly_bright = 2 * sum(count for value, count in counts.items() if value > 127) > values.size
    if scheme.ignore in meant and scheme.ignore is not None and not 0 <= scheme.ignore < scheme.classes:
        reading.with_ignored = any(0 < value < scheme.classes for value in meant)
        if counts.keys() <= {0, scheme.ignore} and not reading.uncounted:
            share = f"{100 * counts[scheme.ignore] / values.size:.3g}"
            text = Text("{share}% of it is {ignore}, and no foreground", share=share, ignore=scheme.ignore)
            reading.flag(Flaw.HIDDEN, text)


def _read_colours(reading: Reading, mask: Mask) -> None:
    colours = pixels.colours(mask.values)
    if len(colours) > MAX_COLOURS:
        text = Text("{format} with as many colours as a photograph", format=mask.format)
    else:
        text = Text("{format}; colours: {count}", format=mask.format, count=len(colours))
    reading.colours = colours[:MAX_COLOURS].tolist()
    reading.flag(Flaw.COLOURS, text)


def _stand_in(path: str) -> str | None:
    stem = os.path.splitext(path)[0]
    others = (stem + spelling for ending in MASK_SUFFIXES for spelling in (ending, ending.upper()))
    return next(filter(os.path.lexists, others), None)


def read_mask(source: Source, recode: Recode, item: Item) -> Reading | None:
    """Returns None for one of our previews. With `recode`, it judges the mask as if it were repaired."""
    reading = Reading(item.path)
    if item.image and not os.path.lexists(item.path):
        if not (other := _stand_in(item.path)) or other == item.image:
            return reading.flag(Flaw.MISSING, Text("the mask of `{path}`", path=item.image))
        reading = Reading(other)
        reading.flag(Flaw.MISNAMED, Text("the loader asks for `{name}`", name=os.path.basename(item.path)))
    try:
        mask = open_mask(reading.path, source.scheme.classes)
    except UnreadableError as error:
        return reading.flag(Flaw.UNREADABLE, error.message)
    if mask.is_preview:
        return None
    reading.format = mask.format
    with np.errstate(all="ignore"):
        if recode and (values := pixels.recoded(mask, recode, source.scheme)) is not None:
            mask = replace(mask, values=values, channels=1, coloured=False, lossy=False)
        if mask.coloured:
            _read_colours(reading, mask)
        else:
            _read_values(reading, mask, source.scheme)
    if mask.channels > 1 and not mask.coloured:
        reading.flag(
            Flaw.CHANNELS, Text("{format}, {count} channels", format=mask.format, count=mask.channels)
        )
    if mask.lossy and len(reading.colours) < MAX_COLOURS:  # a photograph is named once
        reading.flag(Flaw.LOSSY, mask.format)
    _compare(reading, mask.values, find_image(item, source))
    return reading
