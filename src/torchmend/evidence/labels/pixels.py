"""Counts and changes the values of a mask."""

from collections import Counter

import numpy as np

from torchmend.evidence.labels.decoding import Array, Mask
from torchmend.model.labels import LARGEST_VALUE, Scheme
from torchmend.model.recode import Recode

_CHUNK = 1 << 20  # pixels at a time, which bounds the temporary arrays


def _runs(flat: Array) -> tuple[Array, Array]:
    """Masks are long runs of one value, so counting runs is several times faster than counting pixels."""
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    lengths = ends + 1
    lengths[1:] -= ends[:-1] + 1
    return flat[ends], lengths


def count(values: Array) -> tuple[dict[int, int], int]:
    """Returns the pixels of each value, and the number that are fractions, NaN or past LARGEST_VALUE."""
    flat = values.reshape(-1)
    counts: Counter[int] = Counter()
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        sample = chunk[chunk.size // 2 :][:512]
        is_noise = chunk.dtype == np.uint8 and np.count_nonzero(sample[1:] != sample[:-1]) > 64
        found, lengths = (chunk, None) if is_noise else _runs(chunk)
        low = 0
        if lengths is not None and found.dtype != np.uint8:
            found = found.astype(np.float64)
            whole = (np.abs(found) <= LARGEST_VALUE) & (found == np.floor(found))
            found, lengths = found[whole].astype(np.intp), lengths[whole]
            low = int(found.min(initial=0))
        bins = np.bincount(found - low if low else found, lengths)
        present = np.flatnonzero(bins)
        counts.update(
            dict(zip((present + low).tolist(), bins[present].astype(np.int64).tolist(), strict=True))
        )
    return counts, flat.size - counts.total()


def colours(values: Array) -> Array:
    return np.unique(_runs(values.reshape(-1))[0])


def as_loaded(values: Array, scheme: Scheme) -> Array:
    """Returns what mmsegmentation's LoadAnnotations makes of the values."""
    if scheme.as_byte:
        values = values.astype(np.uint8, copy=False)
    if scheme.binarize:
        values = (values != 0).astype(np.uint8)
    if scheme.reduce_zero:
        values = values.astype(np.int16) if values.dtype == np.int8 else values
        values = np.where((values == 0) | (values == 255), 255, values - 1)
    return values


def out_of_range(values: Array, scheme: Scheme) -> Array:
    bad: Array = values >= scheme.classes
    if values.dtype.kind != "u":
        bad |= values < 0
    if values.dtype.kind == "f":
        bad |= values != np.floor(values)
    return bad if scheme.ignore is None else bad & (values != scheme.ignore)


def is_spared(mask: Mask, recode: Recode, scheme: Scheme) -> bool:
    """A threshold meant for masks of 0 and 255 would erase those that already hold 0 and 1."""
    if (recode.threshold or 0) <= 1 or mask.coloured or not (mask.values == 1).any():
        return False
    return not out_of_range(mask.values, Scheme(2, scheme.ignore)).any()


def _mapped(values: Array, table: dict[int, int]) -> tuple[Array, Array]:
    """Returns the new values, and where the table had one. All rules apply at once, so `0=1,1=0` swaps."""
    if not table:
        return values, np.zeros(values.shape, bool)
    olds, news = np.array(sorted(table.items())).T
    places = np.searchsorted(olds, values).clip(max=len(olds) - 1)
    known = olds[places] == values
    return np.where(known, news[places], values), known


def _renumbered(values: Array, table: dict[int, int], other: int | None, scheme: Scheme) -> Array:
    values, known = _mapped(values, table)
    if other is None:
        return values
    return np.where(~known & out_of_range(as_loaded(values, scheme), scheme), np.int64(other), values)


def recoded(mask: Mask, recode: Recode, scheme: Scheme) -> Array | None:
    """Returns one channel of new values, or None if the mask has a colour that `recode` lacks."""
    values = mask.values
    if recode.threshold is not None:
        if is_spared(mask, recode, scheme):
            return values
        if mask.coloured:
            values = np.maximum(np.maximum(values >> 16, values >> 8 & 255), values & 255)
        return np.asarray((values >= recode.threshold) != recode.invert, np.uint8)
    if mask.coloured:
        greys = {old * 0x010101: new for old, new in recode.values.items() if 0 <= old <= 255}
        values, known = _mapped(values, greys | dict(recode.colours))
        if recode.other is None:
            return values if known.all() else None
        return np.where(known, values, recode.other)
    # Among coloured masks, one that is all black and white is read as grey.
    greys = {old & 255: new for old, new in recode.colours.items() if old == (old & 255) * 0x010101}
    table = (greys if mask.channels > 1 else {}) | dict(recode.values)
    if values.dtype != np.uint8:
        return _renumbered(values, table, recode.other, scheme)
    news = _renumbered(np.arange(256), table, recode.other, scheme)  # spares several wide copies of the mask
    looked_up: Array = news.astype(np.uint8 if news.min() >= 0 and news.max() <= 255 else np.int64)[values]
    return looked_up
