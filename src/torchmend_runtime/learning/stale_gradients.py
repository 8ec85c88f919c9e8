"""Gradients that one step has applied, and that are still there when the next one's are added."""

from functools import partial
from typing import Any, List, Optional, Set

from . import places, readings, window
from .listening import notice
from .models import Models
from .passes import Pass
from .readings import Values

_STEPS = 2  # in a row; one step without clearing may be a warm-up


class _Notes:
    def __init__(self) -> None:
        self.sampled: List[Any] = []
        self.applied: Optional[List[Values]] = None  # as the last step left them, until a pass has compared
        self.stale: Set[int] = set()  # the positions in `sampled` that no pass has found cleared since
        self.reached: Set[int] = set()
        self.runs: List[int] = []  # for each, the steps in a row that it was stale


def _gradients(notes: _Notes) -> List[Any]:
    return [readings.sample(one.grad) for one in notes.sampled]


def _compare(notes: _Notes, reached: Set[int], rows: List[Values]) -> None:
    """A GAN's generator adds to the critic's gradients, which are cleared before the critic's own pass."""
    if notes.applied is not None:
        notes.stale = {at for at, row in enumerate(rows) if row == notes.applied[at]}
        notes.applied = None
    notes.stale &= {at for at, row in enumerate(rows) if any(row)}
    notes.reached |= reached


def _before_pass(begun: Pass) -> None:
    leaves = set(map(id, begun.leaves))
    for track in [one for one in list(window.tracks.values()) if one.is_sampled and one.steps]:
        notes = track.notes(_Notes)
        reached = {at for at, one in enumerate(notes.sampled) if id(one) in leaves}
        if not begun.is_nested:
            readings.later(_gradients(notes), partial(_compare, notes, reached))


def _judge(notes: _Notes, place: places.Place, rows: List[Values]) -> None:
    used = notes.stale & notes.reached & {at for at, row in enumerate(rows) if any(row)}
    notes.runs = [run + 1 if at in used else 0 for at, run in enumerate(notes.runs)]
    piled = [one for one, run in zip(notes.sampled, notes.runs) if run >= _STEPS]
    if piled:
        is_all = used >= {at for at in notes.reached if any(rows[at])}
        form = "all" if is_all else "some"
        notice("gradients-never-cleared", form, place, steps=_STEPS, **Models().listed(piled))
    notes.applied, notes.stale, notes.reached = rows, set(), set()


def _after_step(track: window.Track) -> None:
    if track.is_sampled:
        notes = track.notes(_Notes)
        if not notes.sampled:
            notes.sampled = readings.spread([one for one in track.parameters if one.grad is not None], 8)
            notes.runs = [0] * len(notes.sampled)
        if notes.sampled:
            readings.later(_gradients(notes), partial(_judge, notes, places.here()))


def install() -> None:
    window.before_pass.append(_before_pass)
    window.after_step.append(_after_step)
    window.doubts.append(lambda: any(1 in one.notes(_Notes).runs for one in list(window.tracks.values())))
