"""Parameters that get gradients which no optimiser applies, and an optimiser's parameters that get none."""

import weakref
from functools import partial
from typing import Any, Dict, List, Set

import torch

from . import checkpoints, cuts, models, places, readings, window
from .listening import notice
from .models import Models
from .passes import Pass
from .readings import Values
from .window import Track

_CAUSE = "parameters-not-trained"
_STEPS = 3  # of an optimiser, after which it is judged
_reached: Any = weakref.WeakValueDictionary()  # the parameters that a pass has reached, by id
_stepped: Any = weakref.WeakValueDictionary()  # those that an optimiser has applied, which may be gone by now


class _State:
    is_compiled = False


class _Notes:
    def __init__(self) -> None:
        self.graded: Set[int] = set()  # the parameters that had a gradient at a step
        self.steps = self.passes = 0  # The steps count only those that followed a pass.
        self.is_judged = self.has_suspects = False
        self.place = places.Place()
        self.sampled: List[Any] = []  # the suspects: they are innocent if something else changes them
        self.first: List[Values] = []
        self.probe: List[Any] = []  # a few parameters, whose gradients are read after each pass
        self.was_filled = False
        self.wiped = 0  # steps that found zeros where the pass had left gradients


def _before_pass(begun: Pass) -> None:
    _State.is_compiled |= begun.is_compiled
    if not all(track.notes(_Notes).is_judged for track in list(window.tracks.values())):
        _reached.update((id(one), one) for one in begun.leaves)


def _probe(notes: _Notes, is_a_step: bool, rows: List[Values]) -> None:
    is_filled = any(map(any, rows))
    notes.wiped += is_a_step and notes.was_filled and not is_filled
    notes.was_filled = is_filled and not is_a_step


def _after_pass(_: Pass) -> None:
    for track in [one for one in list(window.tracks.values()) if one.is_sampled]:
        notes = track.notes(_Notes)
        if not notes.is_judged:
            notes.probe = readings.spread([one for one in track.parameters if id(one) in _reached], 4)
            readings.later([readings.sample(one.grad) for one in notes.probe], partial(_probe, notes, False))


def _note_gradients(track: Track) -> None:
    """It is called before a step and after it, since a closure runs inside."""
    notes = track.notes(_Notes)
    if not notes.is_judged:
        graded = {id(one): one for one in track.parameters if one.grad is not None}
        notes.graded.update(graded)
        _stepped.update(graded)


def _before_step(track: Track) -> None:
    _note_gradients(track)
    notes = track.notes(_Notes)
    if notes.probe and not notes.is_judged and window.State.passes > notes.passes:
        readings.later([readings.sample(one.grad) for one in notes.probe], partial(_probe, notes, True))


def _idle(track: Track) -> List[Any]:
    graded = track.notes(_Notes).graded
    return [one for one in track.parameters if id(one) not in graded]


def _unheld() -> List[Any]:
    """Nothing can be said where an optimiser is fed by hand, as with master weights and shards."""
    every = list(window.tracks.values())
    if any(key not in _reached for track in every for key in track.notes(_Notes).graded):
        return []
    held = {id(one) for track in every for group in track.groups for one in group["params"]}
    held.update(_stepped)
    return [
        one
        for key, one in list(_reached.items())
        if key not in held and isinstance(one, torch.nn.Parameter) and one.requires_grad
    ]


def _shapes(module: Any) -> List[Any]:
    return [type(module), *(one.shape for one in models.parameters(module))]


def _without_the_meant(parameters: List[Any], trained: List[Any], known: Models) -> List[Any]:
    """A part is left alone on purpose if it is in eval mode, came pretrained, or is a trained one's twin."""
    trainees = {id(one): one for part in trained for one in known.ancestors(part)[1:]}
    twins = [_shapes(one) for one in trainees.values() if not isinstance(one, torch.nn.ModuleList)]
    verdicts: Dict[int, bool] = {}

    def is_meant(module: Any) -> bool:
        if id(module) not in verdicts:
            is_a_twin = id(module) not in trainees and models.children(module) and _shapes(module) in twins
            verdicts[id(module)] = bool(not module.training or is_a_twin or checkpoints.is_loaded(module))
        return verdicts[id(module)]

    return [one for one in parameters if not any(map(is_meant, known.ancestors(one)))]


def _judge_the_idle(track: Track, idle: List[Any], unheld: List[Any], trained: List[Any]) -> bool:
    """Returns whether that accounts for the unheld parameters too."""
    notes, known = track.notes(_Notes), Models()
    cut = cuts.widest(idle)
    values = {"steps": notes.steps, "held": len(track.parameters)}
    if (not notes.graded and any(id(one) in _reached for one in idle)) or notes.wiped >= notes.steps:
        notice(_CAUSE, "cleared", notes.place.nearest(r"zero_grad\(") or notes.place, **values)
    elif not track.parameters and not trained and unheld:
        notice(_CAUSE, "frozen", track.made_at, **values, **known.listed(unheld))
        return True
    elif idle and not trained and unheld and not (cut and cut.place.is_the_users):
        notice(_CAUSE, "others", track.made_at, **values, **known.listed(unheld))
        return True
    elif idle and not trained and not cut:
        notice(_CAUSE, "none", notes.place, **values, **known.listed(idle))
    elif cut:
        lost = [one for one in idle if id(one) in cut.above]
        lost = _without_the_meant(lost, trained, known) if trained else lost
        if lost:
            notice(_CAUSE, "cut", cut.place, way=cut.way, is_all=not trained, **values, **known.listed(lost))
    return False


def _judge(track: Track, rows: List[Values]) -> None:
    notes = track.notes(_Notes)
    if repr(rows) != repr(notes.first) or track.optimizer() is None:
        return
    known, every = Models(), list(window.tracks.values())
    trained = [one for each in every for one in each.parameters if id(one) in each.notes(_Notes).graded]
    idle, unheld = _idle(track), _unheld()
    if _judge_the_idle(track, idle, unheld, trained) or not any(
        known.holder(one) is not None for one in trained
    ):
        return  # An attack trains only its input.
    roots = {id(known.root(one)) for one in trained}
    successors = [one for one in unheld if id(known.root(one)) in roots]
    orphans = [one for one in idle if known.holder(one) is None]
    missed = _without_the_meant(unheld, trained, known)
    if all("Norm" in type(known.holder(one)).__name__ for one in missed) and any(
        not one.requires_grad for part in missed[:1] for one in models.parameters(known.root(part))
    ):
        return  # It is usual to leave the norms of a frozen backbone as they are.
    if orphans and successors:
        notice(_CAUSE, "replaced", track.made_at, steps=notes.steps, **known.listed(successors))
    elif missed:
        notice(_CAUSE, "missed", track.made_at, steps=notes.steps, **known.listed(missed))


def _conclude(track: Track) -> None:
    notes = track.notes(_Notes)
    notes.is_judged = True
    cuts.stop(track.parameters)
    if readings.State.has_values:
        readings.later([readings.sample(one) for one in notes.sampled], partial(_judge, track))
    else:
        _judge(track, [])
    notes.sampled = notes.probe = []


def _keep_first(notes: _Notes, rows: List[Values]) -> None:
    notes.first = rows


def _after_step(track: Track) -> None:
    _note_gradients(track)
    notes = track.notes(_Notes)
    if notes.is_judged or not track.is_sampled or window.State.passes == notes.passes:
        return
    notes.steps, notes.passes, notes.place = notes.steps + 1, window.State.passes, places.here()
    if notes.steps == 1:
        idle, unheld = _idle(track), _unheld()
        notes.has_suspects = bool(idle or unheld)
        notes.sampled = [*readings.spread(idle, 64), *readings.spread(unheld, 64)]
        readings.later([readings.sample(one) for one in notes.sampled], partial(_keep_first, notes))
        if idle and not _State.is_compiled:
            cuts.look_above(idle)
    elif notes.steps == _STEPS:
        _conclude(track)


def _sum_up(_: bool) -> None:
    for track in list(window.tracks.values()):
        if track.notes(_Notes).steps > 1 and not track.notes(_Notes).is_judged:
            _conclude(track)
    readings.deliver()


def _has_doubts() -> bool:
    notes = [track.notes(_Notes) for track in list(window.tracks.values())]
    return any(one.has_suspects and one.steps == 1 for one in notes)


def install() -> None:
    window.before_pass.append(_before_pass)
    window.after_pass.append(_after_pass)
    window.before_step.append(_before_step)
    window.after_step.append(_after_step)
    window.summing_up.append(_sum_up)
    window.doubts.append(_has_doubts)
    window.closing.append(cuts.stop)
