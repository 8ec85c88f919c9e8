"""Validation of a model whose dropout is on, or whose batch norms go on updating their statistics.

Much else runs a model in training mode without gradients: a teacher, a GAN's other half, pseudo-labels. So
there must be a sign that this is validation: its name, a loss that is only read, or a loader of its own.
"""

import re
import sys
from typing import Any, Dict, List, Optional, Set, Tuple

import torch

from . import listening, loaders, losses, models, places, window
from .listening import notice

_CAUSE = "validation-in-training-mode"
_NAMED = re.compile(r"(?<![a-z])(val|valid\w*|eval|evalu\w+|test\w*|acc|accuracy)(?![a-z])", re.IGNORECASE)
_MEANT = re.compile(
    r"(?<![a-z])(bn|mc)(?![a-z])|batch_?norm|calib|adapt|stats|monte|uncertain", re.IGNORECASE
)
_MODULE_CALLS = torch.nn.Module.train.__code__.co_filename
_BATCHES = 2  # of a loader that is not trained on
_Seen = Tuple[places.Place, Dict[str, Any]]
_passed: Set[int] = set()  # the layers that need no further look until the next batch or pass, by id
_apart: Dict[loaders.Epoch, _Seen] = {}  # until it is known whether the job trains on them


class _State:
    is_apart = False  # the last batch is one of the first of a loader that is not trained on
    unnamed: Optional[_Seen] = None  # since the last batch or pass
    training_at = places.Place()


def _is_wanted() -> bool:
    return _State.is_apart or (window.State.is_open and not torch.is_grad_enabled())


def _running() -> List[Any]:
    """The modules that are being called, innermost first."""
    calls = (one for one in places.frames() if one.f_code.co_filename == _MODULE_CALLS)
    return [one.f_locals["self"] for one in calls if one.f_code.co_name in ("_call_impl", "__call__")]


def _is_trained(running: List[Any]) -> bool:
    own = next(filter(None, map(models.parameters, running)), [])
    held = {id(one) for track in list(window.tracks.values()) for one in track.parameters}
    return not held.isdisjoint(map(id, own))


def _outside(place: places.Place) -> places.Place:
    """Where the outermost module is called."""
    return places.Place(place.calls[: [call.path for call in place.calls].index(_MODULE_CALLS)])


def _names(place: places.Place) -> str:
    """The line, and the functions that the training itself does not run in."""
    training = {call.code for call in _State.training_at.calls}
    own = [
        call.function for call in place.users if call.code not in training and "train" not in call.function
    ]
    return " ".join([*own, *(call.text for call in place.users[-1:])])


def _look(does: str) -> None:
    running = _running()
    if not running or id(running[0]) in _passed:
        return
    if not _is_trained(running):
        _passed.add(id(running[0]))
        return
    place, values = places.here(), {"layer": models.Models().name(running[0]), "does": does}
    if not running[0].training:
        text = "".join(call.text for call in place.users[-1:]) if place.is_the_users else ""
        if re.search(r"dropout\w*\(.*\)", text) and not re.search("train|True", text):
            notice(_CAUSE, "functional", place, layer=values["layer"])
    elif all(module.training for module in running):
        _weigh(_outside(place), values)
    _passed.update(id(one) for module in running[-1:] for one in module.modules())


def _weigh(place: places.Place, values: Dict[str, Any]) -> None:
    names, epoch = _names(place), loaders.State.current
    is_named, has_gradients = _NAMED.search(names), torch.is_grad_enabled()
    if _MEANT.search(names):
        return
    if is_named and not has_gradients:
        notice(_CAUSE, "mode", place, **values)
    elif not has_gradients:
        _State.unnamed = place, values
    if (
        _State.is_apart
        and epoch
        and epoch.batches > 1
        and (is_named or not (has_gradients or epoch.is_shuffled))
    ):
        _apart[epoch] = place, values


def _before_dropout(*args: Any, **_: Any) -> None:
    if len(args) == 3 and args[2] is True and args[1]:
        _look("dropout")


def _before_batch_norm(*args: Any, **_: Any) -> None:
    if len(args) > 6 and args[5] is True and args[3] is not None and args[6]:
        _look("batch-norm")


def _after_loss(loss: Any, _: Any, is_reduced: bool) -> None:
    if _State.unnamed and is_reduced and not torch.is_grad_enabled():
        notice(_CAUSE, "mode", _State.unnamed[0], **_State.unnamed[1])


def _sum_up(*_: Any) -> None:
    while _apart:
        epoch, (place, values) = _apart.popitem()
        if not epoch.is_trained_on:
            notice(_CAUSE, "mode", place, **values)


def _forget() -> None:
    _State.unnamed = None
    _passed.clear()


def _on_batch(epoch: loaders.Epoch, _: Any) -> None:
    if epoch.is_trained_on:
        _sum_up()
    _State.is_apart = epoch.batches <= _BATCHES and not epoch.is_trained_on
    _forget()


def _on_training(_: loaders.Epoch) -> None:
    _State.is_apart = False


def _before_pass(begun: Any) -> None:
    _State.training_at = begun.place
    _forget()


def install() -> None:
    through = sys.modules.get("torch._VF") or sys.modules["torch.nn._VF"]
    for name in ("dropout", "dropout_", "feature_dropout", "feature_dropout_"):
        listening.hear_native(through, name, _is_wanted, _before_dropout)
    listening.hear_native(torch, "batch_norm", _is_wanted, _before_batch_norm)
    losses.heard.append(_after_loss)
    loaders.on_batch.append(_on_batch)
    loaders.on_training.append(_on_training)
    window.before_pass.append(_before_pass)
    window.summing_up.append(_sum_up)
