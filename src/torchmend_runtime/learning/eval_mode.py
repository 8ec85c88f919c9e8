"""A model that is trained while its dropout and batch norms are in eval mode."""

import inspect
import weakref
from typing import Any, Dict, List, Optional, Set

import torch

from . import listening, models, places, window
from .window import Track

_STEPS = 2  # in a row
_RANDOM = ("dropout", "drop_prob", "p", "attention_dropout")  # the names that layers give their rates
_put_at: Dict[int, places.Place] = {}  # where `eval` was last called, by the module's id
_MOST_CALLS = 1000


class _State:
    calls = 0


class _Notes:
    def __init__(self) -> None:
        self.modules: Optional[List[Any]] = None  # weak references to the trained ones and the layers
        self.layers: List[Any] = []  # those that depend on the mode
        self.run = 0
        self.was_training = False  # at an earlier step
        self.saw_training = False  # since the last step

    def is_training(self) -> bool:
        return any(getattr(module(), "training", True) for module in self.modules or ())


def _depends_on_mode(module: Any) -> bool:
    if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
        return bool(module.track_running_stats)
    rates = [vars(module)[name] for name in _RANDOM if isinstance(vars(module).get(name), float)]
    if isinstance(module, (torch.nn.RNNBase, torch.nn.MultiheadAttention)):
        return any(rates)
    names = getattr(getattr(inspect.getattr_static(module, "forward"), "__code__", None), "co_names", ())
    calls_dropout = "dropout" in names and "dropout" not in vars(module).get("_modules", ())
    return "training" in names and (any(rates) if rates else calls_dropout)


def _layers(module: Any, trained: Set[int], seen: Set[int]) -> List[Any]:
    """A part with parameters of which none is trained is frozen, and may be in any mode."""
    own = models.parameters(module)
    if id(module) in seen or (own and trained.isdisjoint(map(id, own))):
        return []
    seen.add(id(module))
    below = [one for child in models.children(module) for one in _layers(child, trained, seen)]
    return [module, *below] if _depends_on_mode(module) else below


def _after_step(track: Track) -> None:
    notes = track.notes(_Notes)
    trained = (
        []
        if notes.modules or not track.is_sampled
        else [one for one in track.parameters if one.grad is not None]
    )
    if trained:
        known, ids = models.Models(), set(map(id, trained))
        holders = [holder for holder in map(known.holder, trained) if holder is not None]
        seen: Set[int] = set()
        roots = {id(root): root for root in map(known.root, holders)}.values()
        layers = [one for root in roots for one in _layers(root, ids, seen)]
        notes.layers, notes.modules = list(map(weakref.ref, layers)), list(map(weakref.ref, holders + layers))


def _before_pass(_: Any) -> None:
    for track in list(window.tracks.values()):
        notes = track.notes(_Notes)
        notes.saw_training = notes.saw_training or notes.is_training()


def _every_step(track: Track) -> None:
    notes = track.notes(_Notes)
    if not notes.layers:
        return
    is_training, notes.saw_training = notes.saw_training or notes.is_training(), False
    notes.run = 0 if is_training else notes.run + 1
    notes.was_training |= is_training
    if notes.run == _STEPS:
        known, layers = models.Models(), [one() for one in notes.layers]
        found = [_put_at[id(one)] for one in (layers[0], *known.ancestors(layers[0])) if id(one) in _put_at]
        listening.notice(
            "training-in-eval-mode",
            "again" if notes.was_training else "from-the-start",
            found[-1] if found else places.here(),
            step=track.steps - _STEPS + 1,
            stepped_at=str(places.here()),
            is_at_eval=bool(found),
            **known.listed(layers),
        )


def _before_eval(module: Any) -> None:
    """Some scripts call this at every step, so the later calls are passed over."""
    _State.calls += 1
    _put_at[id(module)] = places.here()


def install() -> None:
    listening.hear(torch.nn.Module, "eval", lambda: _State.calls < _MOST_CALLS, _before_eval)
    window.before_pass.append(_before_pass)
    window.after_step.append(_after_step)
    window.every_step.append(_every_step)
    window.doubts.append(lambda: any(one.notes(_Notes).run == 1 for one in list(window.tracks.values())))
