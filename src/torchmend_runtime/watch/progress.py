"""Counts optimiser steps, batches and collectives, and times the first two."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections import deque
from typing import Any, Callable, Deque, Dict, List, Optional

import torch

from .. import stepping
from ..recording import is_compiling

_COLLECTIVES = (
    "all_gather all_reduce all_to_all barrier broadcast gather recv reduce reduce_scatter scatter send"
)
_WARM_UP = 3  # steps that pay for cuDNN's search, compilation and the first allocations


class Counts:
    """Holds this process's counts. The job's threads write here, and the pulse's thread reads."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.steps = self.batches = self.collectives = 0
        self.workers: Optional[int] = None  # of the DataLoader that was waited for longest
        self._waits: Dict[Optional[int], float] = {}
        self._waited = 0.0
        self._durations: Deque[float] = deque(maxlen=500)
        self._turns = stepping.Turns()
        self._first = self._last = (0, 0.0, 0.0)  # steps, clock, time waited for data
        self._last_time = 0.0

    def step(self, optimizer: Any) -> None:
        if not self._turns.begins_a_step(optimizer):
            return
        self.steps += 1
        now = (self.steps, time.perf_counter(), self._waited)
        if self.steps <= _WARM_UP:
            self._first = now
        else:
            self._durations.append(now[1] - self._last[1])
        self._last, self._last_time = now, time.time()

    def wait(self, seconds: float, workers: Optional[int]) -> None:
        self._waited += seconds
        total = self._waits[workers] = self._waits.get(workers, 0.0) + seconds
        if total >= self._waits.get(self.workers, 0.0):
            self.workers = workers

    def timing(self) -> Dict[str, Any]:
        first, last, durations = self._first, self._last, sorted(self._durations.copy())
        return {
            "steps": self.steps,
            "stepped_at": self._last_time,
            "timed_steps": last[0] - first[0],
            "timed_seconds": last[1] - first[1],
            "data_seconds": last[2] - first[2],
            "median_step": durations[len(durations) // 2] if durations else None,
            "workers": self.workers,
        }


counts = Counts()
on_first_step: List[Callable[[], None]] = []  # of each process


def _count_step(optimizer: Any) -> None:
    if not counts.steps or counts.pid != os.getpid():
        for call in on_first_step:
            call()
    counts.step(optimizer)


class _Fetch:
    under_way = False  # a dataset may read from another DataLoader


def _timed(fetch: Any, batches: int) -> Any:
    @functools.wraps(fetch)
    def timed(self: Any) -> Any:
        # A thread that prefetches waits so that the training loop need not.
        if is_compiling() or _Fetch.under_way or threading.get_ident() != threading.main_thread().ident:
            return fetch(self)
        _Fetch.under_way, start = True, time.perf_counter()
        try:
            return fetch(self)
        finally:
            _Fetch.under_way = False
            counts.batches += batches
            workers = getattr(self, "_num_workers", getattr(self, "num_workers", None))
            counts.wait(time.perf_counter() - start, int(workers) if isinstance(workers, int) else None)

    return timed


def _time_data() -> None:
    loader: Any = sys.modules["torch.utils.data.dataloader"]
    loader.DataLoader.__iter__ = _timed(loader.DataLoader.__iter__, 0)  # starts the workers
    loader._BaseDataLoaderIter.__next__ = _timed(loader._BaseDataLoaderIter.__next__, 1)


def _counted(collective: Any) -> Any:
    @functools.wraps(collective)
    def counted(*args: Any, **kwargs: Any) -> Any:
        result = collective(*args, **kwargs)
        counts.collectives += 1
        return result

    return counted


def _count_collectives() -> None:
    """Wraps the collectives only where groups keep no count, since later releases know them by identity."""
    distributed: Any = torch.distributed
    if distributed.is_available() and not hasattr(distributed.ProcessGroup, "_get_sequence_number_for_group"):
        for name in _COLLECTIVES.split():
            if hasattr(distributed, name):
                setattr(distributed, name, _counted(getattr(distributed, name)))


def _entered(group: Any) -> Optional[int]:
    with contextlib.suppress(Exception):  # an old torch, or a backend that keeps no count
        return int(group._get_sequence_number_for_group())
    with contextlib.suppress(Exception):  # a group with a backend for each kind of device
        return sum(group._get_backend(kind)._get_sequence_number_for_group() for kind in group._device_types)
    return None


def group_state() -> Dict[str, Any]:
    """`entered` counts the default group's collectives as they begin, DDP's own among them."""
    c10d: Any = sys.modules.get("torch.distributed.distributed_c10d")
    try:
        default = c10d._get_default_group()
        groups = list(c10d._world.pg_map if hasattr(c10d, "_world") else c10d._pg_map)
        return {
            "world": default.size(),
            "backend": str(c10d.get_backend()),
            "entered": _entered(default),
            "collectives": counts.collectives + sum(_entered(group) or 0 for group in groups),
        }
    except Exception:  # there is no group, or no longer
        return {}


def install() -> None:
    import torch.utils.data  # noqa: F401 - `import torch` does this too, in every release

    stepping.install()
    stepping.after.append(_count_step)
    _time_data()
    _count_collectives()
