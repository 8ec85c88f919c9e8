"""Draws the offending pixels of some masks on one sheet. It writes nothing."""

import io
import os
import warnings
from contextlib import suppress
from itertools import zip_longest

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from torchmend.evidence.labels import pixels
from torchmend.evidence.labels.decoding import PREVIEW_MARK, Array, open_mask
from torchmend.evidence.labels.listing import UnreadableError
from torchmend.model.labels import OUT_OF_RANGE, Flaw, Scheme, Survey
from torchmend.model.text import printable

TILES = 12
_SIDE, _COLUMNS, _MARGIN, _CAPTION = 384, 4, 8, 18
_RED, _YELLOW, _BLUE = (255, 0, 0), (255, 200, 0), (40, 70, 140)


def is_preview(path: str) -> bool:
    try:
        return open_mask(path, 0).is_preview
    except UnreadableError:
        return False


def _tile(values: Array, scheme: Scheme, hidden: bool) -> Image.Image:
    bad = values == scheme.ignore if hidden else pixels.out_of_range(values, scheme)
    if values.ndim != 2:  # A volume is shown by its worst slice.
        shape = (-1, *np.atleast_2d(values).shape[-2:])
        worst = bad.reshape(shape).sum((1, 2)).argmax()
        values, bad = values.reshape(shape)[worst], bad.reshape(shape)[worst]
    longest = max(values.shape)
    down, across = (np.arange(max(1, n * _SIDE // longest)) * longest // _SIDE for n in values.shape)
    # A pixel of the tile is marked if any that it stands for is, so that a single one stays visible.
    bad = np.logical_or.reduceat(np.logical_or.reduceat(bad, down, 0), across, 1)
    small = np.nan_to_num(values[np.ix_(down, across)].astype(np.float64))
    grey = small.clip(0, scheme.classes - 1) * 170 / max(scheme.classes - 1, 1)
    picture = np.repeat(grey.astype(np.uint8)[..., None], 3, 2)
    picture[small == scheme.ignore] = _BLUE
    picture[bad] = _YELLOW if hidden else _RED
    return Image.fromarray(picture)


def draw(survey: Survey, with_hidden: bool) -> tuple[bytes, tuple[str, ...]] | None:
    """Returns the PNG and the files on it, or None if it would be empty. The faults take turns."""
    flaws = [flaw for flaw in (*OUT_OF_RANGE, *[Flaw.HIDDEN] * with_hidden) if flaw in survey.groups]
    turns = zip_longest(*([(one.location.path, flaw) for one in survey.groups[flaw].first] for flaw in flaws))
    scheme, tiles = survey.source.scheme, {}
    for path, flaw in [pair for turn in turns for pair in turn if pair][:TILES]:
        with warnings.catch_warnings(), suppress(UnreadableError):  # it has changed since the scan
            warnings.simplefilter("ignore")
            values = pixels.as_loaded(open_mask(path, scheme.classes).values, scheme)
            tiles[path] = _tile(values, scheme, flaw is Flaw.HIDDEN)
    if not tiles:
        return None
    wide, high = _SIDE + _MARGIN, max(tile.height for tile in tiles.values()) + _CAPTION + _MARGIN
    size = min(len(tiles), _COLUMNS) * wide + _MARGIN, -(-len(tiles) // _COLUMNS) * high + _MARGIN
    sheet = Image.new("RGB", size, "white")
    for index, (path, tile) in enumerate(tiles.items()):
        left, top = _MARGIN + index % _COLUMNS * wide, _MARGIN + index // _COLUMNS * high
        name = printable(os.path.basename(path)).encode("ascii", "replace").decode()  # the font has no more
        ImageDraw.Draw(sheet).text((left, top), f"{index + 1}  {name[-50:]}", "black")
        sheet.paste(tile, (left, top + _CAPTION))
    content, info = io.BytesIO(), PngImagePlugin.PngInfo()
    info.add_text("Software", PREVIEW_MARK)
    sheet.save(content, "PNG", pnginfo=info)
    return content.getvalue(), tuple(tiles)
