"""Tells from their surroundings how out-of-range pixels came about.

A real label fills an area. Interpolation leaves ramps, on which a pixel lies between its two neighbours.
Lossy compression leaves ripples, which stay close to the value of the area around them.
"""

import numpy as np

from torchmend.evidence.labels.decoding import Array
from torchmend.model.labels import LARGEST_VALUE, Flaw

_SAMPLE = 2_048
_RIPPLE, _HALFWAY = 16, 44  # distances from the nearest value that fills an area


def _around(values: Array, places: Array) -> tuple[Array, Array]:
    """Returns the pixels at these flat places, and their neighbours: left, right, above and below."""
    width = values.shape[-1]
    flat = values.reshape(-1)
    steps = np.array([[-1], [1], [-width], [width]])
    return flat[places].astype(np.float64), flat.take(places + steps, mode="clip").astype(np.float64)


def _levels(values: Array, suspects: Array) -> Array:
    """Returns the values that fill areas."""
    spread = np.arange(0, values.size, values.size // _SAMPLE | 1)
    own, beside = _around(values, np.concatenate([spread, suspects]))
    kinds, which, totals = np.unique(own, return_inverse=True, return_counts=True)
    flat = np.bincount(which, (beside == own).all(0), len(kinds))
    levels: Array = kinds[(flat >= 4) & (flat >= 0.3 * totals)]
    return levels


def _kind(own: Array, beside: Array, anchors: Array) -> Flaw:
    """`own` are the pixels that fill no area, and `anchors` the values that they may have strayed from."""
    left, right, above, below = beside
    on_ramp = ((left - own) * (own - right) > 0) | ((above - own) * (own - below) > 0)
    distance = np.abs(own[:, None] - anchors).min(1)
    halfway = distance > _HALFWAY
    if halfway.mean() >= 0.1 and on_ramp[halfway].mean() >= 0.9:  # Lanczos ripples too, beside its ramps
        return Flaw.BLENDED
    under_top = (own < anchors[-1]) & (own >= anchors[-1] - _RIPPLE)
    if anchors[-1] > 127 and under_top.mean() >= 0.1 and (distance <= _RIPPLE).mean() > 0.5:
        return Flaw.NOISY
    return Flaw.BLENDED if on_ramp.mean() >= 0.75 and np.ptp(own) else Flaw.STRAY


def origin(values: Array, bad: Array, lossy: bool) -> tuple[Flaw, set[int] | None]:
    """Returns the likely origin, and the values that were there before it, or None for all of them."""
    places = np.flatnonzero(bad)
    places = places[:: len(places) // _SAMPLE + 1]
    levels, top = _levels(values, places), values.max()
    own, beside = _around(values, places)
    thin = ~np.isin(own, levels) & np.isfinite(own)
    flaw = Flaw.NOISY if lossy else Flaw.STRAY
    if not lossy and thin.sum() >= 4:
        flaw = _kind(own[thin], beside[:, thin], np.union1d(levels[:256], [values.min(), top]))
    if flaw is Flaw.STRAY:
        return flaw, None
    meant = {int(level) for level in levels if float(level).is_integer() and abs(level) <= LARGEST_VALUE}
    if flaw is Flaw.NOISY and top > 127:
        meant = {0 if level <= _RIPPLE else 255 if level >= 255 - _RIPPLE else level for level in meant}
    if not any(meant) and 127 < top <= 255:  # the objects are too small to have an inside
        meant.add(255)
    return flaw, meant
