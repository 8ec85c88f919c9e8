"""Counts optimiser steps, reports the memory, and holds the process still once it has done enough."""

import atexit
import contextlib
import functools
import os
import sys
import time
import weakref
from typing import Any, Iterator, List, Tuple

import torch

from .. import events
from . import cards, faults, lifetime, memory, tags
from .settings import STEPS, WATCHER

_PATIENCE = 5  # further steps, for an optimiser that has had no turn yet: a critic steps five times as often
_ALL_REPORTED = 20  # an event costs as much as a tiny model's step
_modules: Any = weakref.WeakValueDictionary()  # by id, since a class may define equality
_optimizers: Any = weakref.WeakValueDictionary()
_counts: Any = {}  # by the optimiser's id
_stepping: List[int] = []  # the optimisers whose `step` is running: one may wrap another


class _Reported:
    peaks: List[int] = []  # noqa: RUF012 - never instantiated
    done = False


def _held() -> Iterator[Tuple[Any, int]]:
    parameters = [
        one
        for optimizer in _optimizers.values()
        for group in optimizer.param_groups
        for one in group["params"]
    ]
    for module in list(_modules.values()):
        parameters += module.parameters(recurse=False)
        yield from ((buffer, memory.PARAMETERS) for buffer in module.buffers(recurse=False))
    for parameter in parameters:
        yield parameter, memory.PARAMETERS
        if parameter.is_leaf:
            yield parameter.grad, memory.GRADIENTS
    for optimizer in list(_optimizers.values()):
        for state in optimizer.state.values():
            values = state.values() if isinstance(state, dict) else [state]
            yield from ((value, memory.OPTIMIZER) for value in values)


def report_memory() -> None:
    """Learns what the living tensors are for, if there has been a new peak."""
    peaks = [ledger.peak for ledger in memory.ledgers]
    if peaks == _Reported.peaks or not any(peaks) or not cards.is_initialised():
        return
    _Reported.peaks = peaks
    for tensor, use in _held():
        tag = tags.tag_of(tensor) if isinstance(tensor, torch.Tensor) else None
        if tag:
            tag.serves(use)
    events.emit("memory", [], peaks=memory.peaks())


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def _is_watched() -> bool:
    """A torchmend that was killed outright leaves its folder behind."""
    if WATCHER and os.name == "posix":
        try:
            os.kill(WATCHER, 0)
        except ProcessLookupError:
            return False
        except PermissionError:  # the job runs as another user
            pass
    return os.path.isdir(os.environ[events.FOLDER])


def _wait_for_the_end(*_: Any, **__: Any) -> None:
    """Waits to be killed. Exiting would run `finally` blocks, and break the collectives of slower ranks."""
    _flush()
    while _is_watched():
        events.emit("waiting", [])  # again and again, since a disk that was full for a moment loses events
        time.sleep(1)
    os._exit(0)  # torchmend has gone


def _report_steps() -> None:
    if _counts and not cards.in_bad_fork():
        events.emit("step", [], count=max(_counts.values()))


def _stepped() -> None:
    most = max(_counts.values())
    report_memory()
    is_done = most >= STEPS and (most >= STEPS + _PATIENCE or all(map(_counts.get, _optimizers)))
    if is_done or most <= _ALL_REPORTED or most % _ALL_REPORTED == 0:
        _report_steps()
    if is_done:
        _Reported.done = True
        _flush()
        lifetime.report_loaded()
        events.emit("done", [], idle=sum(not _counts.get(key) for key in _optimizers))
        # The script may still log this step. It is held as soon as it starts on another.
        library: Any = torch
        library.nn.Module.__call__ = library.autograd.backward = _wait_for_the_end


def _counting(step: Any) -> Any:
    @functools.wraps(step)
    def counted(self: Any, *args: Any, **kwargs: Any) -> Any:
        if id(self) in _stepping:
            return step(self, *args, **kwargs)
        if _Reported.done:
            _wait_for_the_end()
        _stepping.append(id(self))
        try:
            report_memory()  # while the gradients live
            result = step(self, *args, **kwargs)
        finally:
            _stepping.remove(id(self))
        _counts[id(self)] = _counts.get(id(self), 0) + 1
        if not _stepping:
            _stepped()
        return result

    counted.torchmend_counts = True  # type: ignore[attr-defined]
    return faults.entry(counted)


def _remember_optimizer(optimizer: Any) -> None:
    if not {"param_groups", "state"} <= set(dir(optimizer)):  # a wrapper that is half unpickled
        return
    _optimizers[id(optimizer)] = optimizer
    faults.once("optimizer")
    kind = type(optimizer)
    if not hasattr(kind.step, "torchmend_counts"):
        kind.step = _counting(kind.step)


def _remember_module(module: Any) -> None:
    _modules[id(module)] = module


def _after(owner: Any, name: str, then: Any) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        then(self)

    setattr(owner, name, faults.entry(method))


def install() -> None:
    for name in ("__init__", "__setstate__"):  # one may come whole from a checkpoint, or from the parent
        _after(torch.optim.Optimizer, name, _remember_optimizer)
    atexit.register(_report_steps)
    if tags.COUNTED:
        for name in ("__init__", "__setstate__"):
            _after(torch.nn.Module, name, _remember_module)
        memory.before_out_of_memory.append(report_memory)
        atexit.register(report_memory)
