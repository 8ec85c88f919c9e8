"""A thread that keeps one small file up to date: this process's counts and, when it is idle, its stack.

The file is all that a watcher needs, so it serves ranks on other nodes, and ranks that have been killed.
"""

import _thread
import atexit
import contextlib
import functools
import json
import multiprocessing.process
import multiprocessing.util
import os
import sys
import threading
import time
import traceback  # noqa: F401 - the thread must not import: the job may fork at that moment
from typing import Any, Dict, Optional

import torch

from .. import events, private
from . import ending, flight, progress

INTERVAL = "TORCHMEND_PULSE"  # seconds between two beats
_FLUSH_EVERY = 4  # idle beats
_LAST_TRIES = 25
_current: Optional["_Pulse"] = None


class _Pulse:
    def __init__(self) -> None:
        self._pid, self._main = os.getpid(), threading.get_ident()
        self._path = events.own_file(".pulse") or ""
        self._lock = threading.RLock()  # a signal's handler may leave in the middle of a beat
        self._over = False
        self._idle_beats = 0
        self._seen: Any = None
        self._frames: events.Stack = []
        self._rank = events.rank()
        now = time.time()
        self._spent = (now, time.process_time())
        self._values: Dict[str, Any] = {
            "parent": os.getppid(),
            "python": sys.executable,
            "torch": str(torch.__version__),
            "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
            "started_at": now,
            "progress_at": now,
            "still_since": now,
        }
        self.beat()
        # This avoids `threading`, since a job that lists or joins its threads must not find this one.
        _thread.start_new_thread(self._run, (float(os.environ.get(INTERVAL) or 2),))

    def _run(self, interval: float) -> None:
        while not self._over:
            with contextlib.suppress(Exception):
                time.sleep(interval)
                self.beat()
                if self._idle_beats and self._values.get("world"):
                    flight.answer()
                if self._idle_beats % _FLUSH_EVERY == _FLUSH_EVERY - 1 and sys.__stdout__:
                    sys.__stdout__.flush()  # output is progress, and Python holds it back from a pipe

    def beat(self, *, last: bool = False) -> None:
        with self._lock, contextlib.suppress(Exception):  # nothing of ours may reach the job
            if self._over:
                return
            self._over, now, values = last, time.time(), self._values
            group = progress.group_state()
            if group or "world" not in values:
                self._rank = events.rank()  # kept once the group has been destroyed
            values["left"] = "world" in values and not group
            values.update(group, batches=progress.counts.batches, **progress.counts.timing())
            (then, before), self._spent = self._spent, (now, time.process_time())
            values["busy"] = (self._spent[1] - before) / max(now - then, 0.01)
            values["cuda"] = bool(torch.cuda._initialized)
            seen = [values.get(name) for name in ("steps", "batches", "collectives", "world")]
            is_idle = seen == self._seen and threading.get_ident() != self._main
            frame = sys._current_frames().get(self._main) if is_idle else None
            frames = events.stack(frame) if frame else []
            if seen != self._seen:
                self._seen, self._idle_beats, values["progress_at"] = seen, 0, now
            else:
                self._idle_beats += 1
            if frames != self._frames or not frames:
                self._frames, values["still_since"] = frames, now
            record = dict(events.record("pulse", frames, dict(values, ended=last)), rank=self._rank)
            with contextlib.suppress(OSError):
                with open(self._path + "~", "w", opener=private.opener) as file:
                    file.write(json.dumps(record) + "\n")
                self._publish(_LAST_TRIES if last else 1)

    def _publish(self, tries: int) -> None:
        """Windows replaces no file that is being read, and without its last beat a process seems killed."""
        for _ in range(tries - 1):
            try:
                return os.replace(self._path + "~", self._path)
            except PermissionError:
                time.sleep(0.02)
        return os.replace(self._path + "~", self._path)

    def end(self) -> None:
        if self._pid == os.getpid():
            self.beat(last=True)

    def withdraw(self) -> None:
        """Ends the pulse of a DataLoader's worker. There may be thousands, and the rank reports for them."""
        if self._pid == os.getpid():
            with self._lock, contextlib.suppress(OSError):
                self._over = True
                ending.keep_stacks(False)
                os.remove(self._path)


def _start() -> _Pulse:
    global _current
    ending.keep_stacks(True)
    _current = _Pulse()
    atexit.register(_current.end)
    return _current


def _restart() -> None:
    progress.counts = progress.Counts()
    ending.open_stacks()
    multiprocessing.util.Finalize(None, _start().end, exitpriority=-100)  # these children skip atexit


def _after_fork(_: Any) -> None:
    """A forked rank is watched like any other. The workers of loaders and pools are daemons."""
    if progress.counts.pid != os.getpid() and not multiprocessing.current_process().daemon:
        _restart()


def _before_first_step() -> None:
    if progress.counts.pid != os.getpid():
        with contextlib.suppress(Exception):
            _restart()
    elif _current:  # it knows its rank by now, and may be killed before the next beat
        _current.beat()


def _watch_workers() -> None:
    handling: Any = sys.modules["torch.utils.data._utils.signal_handling"]
    set_handlers = handling._set_worker_signal_handlers

    def set_worker_signal_handlers() -> None:
        ending.under_crash_handler(set_handlers)
        if _current:
            _current.withdraw()

    handling._set_worker_signal_handlers = set_worker_signal_handlers


def _watch_spawned() -> None:
    spawn: Any = sys.modules["torch.multiprocessing.spawn"]
    process: Any = multiprocessing.process.BaseProcess
    wrap = spawn._wrap

    @functools.wraps(wrap)  # it is pickled by name
    def _wrap(function: Any, *args: Any) -> Any:
        return wrap(ending.recording(function), *args)

    spawn._wrap = _wrap
    process.run = functools.wraps(process.run)(ending.recording(process.run))


def _watch_quick_exit() -> None:
    """A process that leaves by `os._exit` skips atexit, and must not be taken for one that was killed."""
    leave = os._exit

    def watched_exit(status: int) -> None:
        try:
            if _current and status == 0:
                _current.end()
        finally:
            leave(status)

    os._exit = watched_exit  # type: ignore[assignment]


def install() -> None:
    if events.own_file(".pulse"):
        _start()
        progress.on_first_step.append(_before_first_step)
        multiprocessing.util.register_after_fork(_Pulse, _after_fork)
        _watch_workers()
        _watch_spawned()
        _watch_quick_exit()
