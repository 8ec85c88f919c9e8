"""Counts optimiser steps, and holds the process still once it has done enough."""

import atexit
import contextlib
import functools
import os
import sys
import time
from typing import Any, List

import torch

from .. import alive, events
from ..learning import origins, readings, replicas, scaler, window
from ..learning.listening import quietly
from . import backward, by_hand, cards, faults, lifetime, memory, tags, usage
from .settings import STEPS, WATCHER

_PATIENCE = 5  # further steps, for an optimiser that has had no turn yet: a critic steps five times as often
_ALL_REPORTED = 20  # an event costs as much as a tiny model's step
_BY_HAND = 0  # in place of an optimiser's id
_counts: Any = {}  # by the optimiser's id
_stepping: List[int] = []  # the optimisers whose `step` is running: one may wrap another


class _Reported:
    done = told = has_a_model = False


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


def _finish(may_hold: bool) -> None:
    if not _Reported.told:
        _Reported.told = True
        _report_steps()
        quietly(window.sum_up)
        _flush()
        lifetime.report_loaded()
        idle = 0 if scaler.is_hopeless() else sum(not _counts.get(key) for key in alive.optimizers)
        events.emit("done", [], idle=idle)
    if may_hold:
        _Reported.done = True
        quietly(window.sum_up)
        # The script may still log this step. It is held as soon as it starts on another.
        library: Any = torch
        library.nn.Module.__call__ = library.autograd.backward = _wait_for_the_end


def _has_doubts() -> bool:
    """Whether a few more steps would tell if the job learns wrongly."""
    readings.deliver()
    return window.has_doubts()


def _stepped() -> None:
    most = max(_counts.values())
    usage.report()
    is_done = most >= STEPS and (most >= STEPS + _PATIENCE or all(map(_counts.get, alive.optimizers)))
    if is_done or most <= _ALL_REPORTED or most % _ALL_REPORTED == 0:
        _report_steps()
    if is_done:
        goes_on = most < STEPS + window.PATIENCE and quietly(_has_doubts)
        # A rank that goes on alone gets stuck in a collective, so each one says first that it is done.
        if not goes_on or replicas.world() > 1:
            _finish(may_hold=not goes_on)


def _stop_if_hopeless(_: Any) -> None:
    """A scaler that skips every step would never let the job be done."""
    if scaler.is_hopeless() and not origins.are_sought():
        _finish(may_hold=True)


def _counting(step: Any) -> Any:
    @functools.wraps(step)
    def counted(self: Any, *args: Any, **kwargs: Any) -> Any:
        if id(self) in _stepping:
            return step(self, *args, **kwargs)
        if _Reported.done:
            _wait_for_the_end()
        _stepping.append(id(self))
        try:
            usage.report()  # while the gradients live
            result = step(self, *args, **kwargs)
        finally:
            _stepping.remove(id(self))
        _counts[id(self)] = _counts.get(id(self), 0) + 1
        if not _stepping:
            _stepped()
        return result

    counted.torchmend_counts = True  # type: ignore[attr-defined]
    return faults.entry(counted)


def _count_by_hand() -> None:
    if not alive.optimizers and by_hand.has_stepped():
        _counts[_BY_HAND] = _counts.get(_BY_HAND, 0) + 1
        _stepped()


def _before_backward(roots: Any) -> None:
    """A step by hand shows only at the next pass."""
    if alive.optimizers:
        return
    usage.report()
    _count_by_hand()
    if _Reported.done:
        _wait_for_the_end()
    by_hand.watch(roots)


def _meet_optimizer(optimizer: Any) -> None:
    _counts.pop(_BY_HAND, None)
    faults.once("optimizer")
    kind = type(optimizer)
    if not hasattr(kind.step, "torchmend_counts"):
        kind.step = _counting(kind.step)


def _meet_module(_: Any) -> None:
    _Reported.has_a_model = True


def _report_questions() -> None:
    """A script that builds no model, and only asks about the GPUs, has not fallen back to the CPU."""
    if cards.is_initialised() and not (_Reported.has_a_model or alive.optimizers or _counts):
        faults.once("only-asked")


def install() -> None:
    alive.install()
    alive.on_optimizer.append(faults.entry(_meet_optimizer))
    atexit.register(_report_steps)
    window.after_pass.append(_stop_if_hopeless)
    if tags.COUNTED:
        alive.on_module.append(_meet_module)
        memory.before_out_of_memory.append(usage.report)
        backward.before.append(_before_backward)
        atexit.register(usage.report)
        atexit.register(_report_questions)
        atexit.register(_count_by_hand)
