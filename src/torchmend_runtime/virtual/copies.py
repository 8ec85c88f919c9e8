"""Keeps a tensor's device, and an error's origin, through deep copies and between processes."""

import functools
import sys
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

from .. import events
from . import blame, cards, crashes, faults, private, tags


def _deep_copying(original: Any) -> Any:
    @functools.wraps(original)
    def deepcopy(self: Any, memo: Any) -> Any:
        return tags.place(blame.hand_on(original, self, memo), tags.device_of(self))

    return deepcopy


def rebuild(device: int, build: Any, args: Any) -> Any:
    return tags.place(build(*args), cards.ordinal(device))


def _reduce(tensor: Any) -> Any:
    device = tags.device_of(tensor)
    with cards.setting(in_kernel=True):
        reduced = blame.hand_on(reductions.reduce_tensor, tensor)
    return reduced if device < 0 else (rebuild, (device, *reduced))


def _wrapping(original: Any) -> Any:
    """Replicas and loader workers hand on an error as text."""

    def wrap(self: Any, exc_info: Any = None, *args: Any, **kwargs: Any) -> None:
        original(self, exc_info, *args, **kwargs)
        error = (exc_info or sys.exc_info())[1]
        if error is not None:
            record = faults.behind(error)
            self.torchmend = events.stack_of(error), record and tuple(record), crashes.tested(error)

    return wrap


def _reraising(original: Any) -> Any:
    def reraise(self: Any) -> None:
        try:
            blame.hand_on(original, self)
        except Exception as error:
            frames, record, tested = getattr(self, "torchmend", ([], None, []))
            setattr(error, crashes.INNER, frames)
            setattr(error, crashes.TESTED, tested)
            if record:
                faults.carry(record, error)
            raise

    return reraise


def install() -> None:
    torch.Tensor.__deepcopy__ = faults.entry(_deep_copying(torch.Tensor.__deepcopy__))  # type: ignore[method-assign]
    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, faults.entry(_reduce))
    private.wrap("error_wrap", _wrapping)
    private.wrap("error_reraise", _reraising)
