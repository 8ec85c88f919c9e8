"""Updates that are too small to change a weight of 16 bits."""

import re
from functools import partial
from typing import Any, List

from . import readings, window
from .listening import notice
from .readings import Values
from .window import Track

_LOST = 0.9  # of the weights that had a gradient
_STEPS, _FEWEST = 2, 16
_KEEPS_THE_REST = re.compile("kahan|compensat|master|remainder|residual|error", re.IGNORECASE)


class _Notes:
    def __init__(self) -> None:
        self.sampled: List[Any] = []
        self.before: List[Values] = []
        self.rate = self.last_rate = 0.0
        self.run = 0  # steps in a row that lost their updates
        self.is_fine = False


def _keep(notes: _Notes, rows: List[Values]) -> None:
    notes.before = rows


def _before_step(track: Track) -> None:
    notes = track.notes(_Notes)
    if track.is_sampled and not notes.is_fine:
        narrow = [one for one in track.parameters if one.is_floating_point() and one.element_size() == 2]
        notes.sampled, notes.is_fine = readings.spread(narrow), not narrow
        notes.last_rate, notes.rate = notes.rate, max(track.rates, default=0.0)
        readings.later([readings.sample(one) for one in notes.sampled], partial(_keep, notes))


def _judge(track: Track, rate: float, dtype: str, rows: List[Values]) -> None:
    notes, half = track.notes(_Notes), len(rows) // 2
    # A weight of zero, as in a fresh bias, takes any update.
    kept = [
        old == new
        for before, after, gradients in zip(notes.before, rows[:half], rows[half:])
        for old, new, gradient in zip(before, after, gradients)
        if gradient and abs(old) > 100 * rate
    ]
    if len(kept) >= _FEWEST:
        share = sum(kept) / len(kept)
        notes.run, notes.is_fine = (notes.run + 1, False) if share >= _LOST else (0, True)
        if notes.run >= _STEPS:
            notes.is_fine = True
            notice("updates-lost-to-rounding", "", track.made_at, share=share, dtype=dtype, rate=rate)


def _after_step(track: Track) -> None:
    notes = track.notes(_Notes)
    if not notes.sampled or notes.is_fine:
        return
    state = track.optimizer().state.get(notes.sampled[0], {})
    notes.is_fine = any(_KEEPS_THE_REST.search(str(key)) for key in state)
    peak = max(group.get("initial_lr", 0) for group in track.groups)
    is_warming_up = notes.rate > notes.last_rate or (notes.rate == notes.last_rate and notes.rate < peak)
    if notes.rate and not is_warming_up:
        tensors = [*notes.sampled, *(one.grad for one in notes.sampled)]
        dtype = str(notes.sampled[0].dtype).split(".")[-1]
        readings.later([readings.sample(one) for one in tensors], partial(_judge, track, notes.rate, dtype))


def install() -> None:
    window.before_step.append(_before_step)
    window.after_step.append(_after_step)
    window.doubts.append(lambda: any(one.notes(_Notes).run == 1 for one in list(window.tracks.values())))
