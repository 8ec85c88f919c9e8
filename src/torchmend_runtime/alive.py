"""The modules and optimisers that a process holds. Nothing here keeps one alive."""

import functools
import weakref
from typing import Any, Callable, List

import torch

from .recording import is_compiling

modules: Any = weakref.WeakValueDictionary()  # by id, since a class may define equality
optimizers: Any = weakref.WeakValueDictionary()
on_module: List[Callable[[Any], None]] = []  # each hears of a new one
on_optimizer: List[Callable[[Any], None]] = []


def _remember_module(module: Any) -> None:
    modules[id(module)] = module
    for listener in on_module:
        listener(module)


def _remember_optimizer(optimizer: Any) -> None:
    if {"param_groups", "state"} <= set(dir(optimizer)):  # and is not a wrapper that is half unpickled
        optimizers[id(optimizer)] = optimizer
        for listener in on_optimizer:
            listener(optimizer)


def _after(owner: Any, name: str, then: Callable[[Any], None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if not is_compiling():
            then(self)

    setattr(owner, name, method)


@functools.lru_cache(maxsize=None)
def install() -> None:
    for name in ("__init__", "__setstate__"):  # one may come whole from a checkpoint, or from the parent
        _after(torch.optim.Optimizer, name, _remember_optimizer)
        _after(torch.nn.Module, name, _remember_module)
