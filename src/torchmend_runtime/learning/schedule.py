"""A learning rate that has fallen to nothing while the steps go on, or that never rises from zero."""

import linecache
import re
import weakref
from typing import Any, Optional

import torch

from . import listening, places, window
from .listening import notice
from .window import Track

_CAUSE = "learning-rate-vanishes"
_LAST_STEP = 500
_NOTHING, _NOTHING_LATER = (
    1.0001e-4,
    1e-6,
)  # of the highest rate; a small job's own decays may reach the first
_FALLING = 0.3
_STEPS = 3
_SETS_THE_RATE = r"""\[["']lr["']\]\s*[-*/]?=(?!=)"""


class _Notes:
    def __init__(self) -> None:
        self.scheduler: Any = None  # a weak reference
        self.made_at: Optional[places.Place] = None
        self.peak = self.rate = 0.0
        self.is_falling = False
        self.gone_at = self.gone_for = 0  # steps


def _meet(_: Any, scheduler: Any, *__: Any, **___: Any) -> None:
    track = window.tracks.get(id(scheduler.optimizer))
    if track:
        notes = track.notes(_Notes)
        notes.scheduler, notes.made_at = weakref.ref(scheduler), places.here()


def _is_never_stepped() -> bool:
    """A warm-up by the epoch is also at zero for long. But some line of its script steps a second thing."""
    place = places.here()
    source = "".join(line for path in {one.path for one in place.users} for line in linecache.getlines(path))
    stepped = {
        name for name in re.findall(r"(?m)^[^#\n]*?([\w\])]+)\.step\(", source) if "scaler" not in name
    }
    return place.is_the_users and len(stepped) <= 1 and not re.search(r"\.step_\w+\(", source)


def _report(track: Track, form: str, is_unstepped: bool = False) -> None:
    if listening.is_noticed(_CAUSE, form):
        return
    notes = track.notes(_Notes)
    scheduler = notes.scheduler and notes.scheduler()
    values = {"peak": notes.peak, "rate": notes.rate, "step": notes.gone_at, "steps": track.steps}
    notice(
        _CAUSE,
        form,
        notes.made_at or places.here().in_files(_SETS_THE_RATE) or track.made_at,
        scheduler=scheduler and type(scheduler).__name__,
        is_unstepped=is_unstepped,
        **values,
    )


def _every_step(track: Track) -> None:
    if track.steps > _LAST_STEP:
        return
    notes, rates = track.notes(_Notes), track.rates
    if not rates:
        return
    rate = max(rates)
    scheduler = notes.scheduler and notes.scheduler()
    notes.is_falling = rate < notes.rate and rate < _FALLING * notes.peak
    notes.peak = max(notes.peak, rate)
    if not notes.peak:
        turns = getattr(scheduler, "last_epoch", None)
        if track.steps >= _STEPS and turns and turns >= _STEPS:
            _report(track, "zero")
        elif track.steps == _STEPS and notes.scheduler and not turns and _is_never_stepped():
            _report(track, "zero", is_unstepped=True)
    elif rate <= notes.peak * (_NOTHING if window.is_open() else _NOTHING_LATER):
        notes.gone_at, notes.gone_for, notes.rate = notes.gone_at or track.steps, notes.gone_for + 1, rate
        # A schedule may well end at zero with the run.
        if notes.gone_for > max(1, notes.gone_at // 4):
            _report(track, "fallen")
    else:
        if notes.gone_at and type(scheduler).__name__ == "CosineAnnealingLR":  # it turns round at `T_max`
            _report(track, "fallen")
        notes.gone_at = notes.gone_for = 0
    notes.rate = rate


def _sum_up(has_ended: bool) -> None:
    for track in list(window.tracks.values()):
        if has_ended and track.rates and _STEPS <= track.steps <= _LAST_STEP and not track.notes(_Notes).peak:
            _report(track, "zero")


def _has_doubts() -> bool:
    notes = [track.notes(_Notes) for track in list(window.tracks.values())]
    return any(one.is_falling or one.gone_for == 1 for one in notes)


def install() -> None:
    home: Any = torch.optim.lr_scheduler
    listening.hear(getattr(home, "LRScheduler", home._LRScheduler), "__init__", window.is_open, after=_meet)
    window.every_step.append(_every_step)
    window.summing_up.append(_sum_up)
    window.doubts.append(_has_doubts)
