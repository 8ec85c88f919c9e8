"""Runs a command to its end, and records what happens to it."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import psutil

from torchmend.launch import dumps, flight, recorded
from torchmend.launch.events import EventReader
from torchmend.launch.folder import RunFolder, host
from torchmend.launch.load import LoadWatch
from torchmend.launch.memory import MemoryWatch
from torchmend.launch.process import Job, cpu_seconds, environment
from torchmend.launch.relay import Relay
from torchmend.launch.signals import INTERRUPTED_ON_WINDOWS, Signals
from torchmend.launch.stalls import Clock, pulse_interval
from torchmend.model import secrets
from torchmend.model.job import JobEvent
from torchmend.model.run import Crash, Ended, Hang, Status
from torchmend.model.text import Text

WATCH_STEPS = 20
_TICK = 0.1
_SAMPLE_EVERY = 0.5
_READ_EVERY = 1
_FIRST_PACE = 120  # seconds
_STARTING_UP = 60  # seconds that a process in the background may take to import torch
_IDLE_FOR = 15  # seconds that it may then lie idle before its first step
_SHRUGGED_OFF = 300  # seconds after a signal; a job that runs on so long did not end of it
_TO_SAVE = 15  # seconds that a job is given after a signal
# Windows' statuses for a crash, each with Linux's number for the same fault, by which a record names it.
_CRASHES_ON_WINDOWS = {
    0xC0000005: 11,  # an access violation
    0xC00000FD: 11,  # a stack overflow
    0xC000001D: 4,  # an illegal instruction
    0xC0000094: 8,  # an integer divided by zero
    0xC0000374: 6,  # a corrupted heap
    0xC0000409: 6,  # `abort`, or an overrun buffer
}


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What to watch for. The fields are the options of `torchmend run`."""

    hang_timeout: float = 300  # 0: never
    stop_on_hang: bool = False
    guard_steps: int | None = None  # None: no guard; 0: all steps
    watch_steps: int = WATCH_STEPS  # in which to look for training that learns wrongly


@dataclass(frozen=True, kw_only=True)
class Listener:
    """Is told of things while the job runs."""

    say: Callable[[str], None]
    hang: Callable[[], None]
    pace: Callable[[], None]
    events: Callable[[Sequence[JobEvent]], None]  # hears what the processes have reported since the last call


def _environment(folder: RunFolder, relay: Relay, watch: Watch) -> dict[str, str]:
    settings = {
        "TORCHMEND_PULSE": str(pulse_interval(watch.hang_timeout)),
        "TORCHMEND_SECRET_RULES": secrets.__file__,
        "TORCHMEND_SECRET_PIPE": str(relay.copy.secrets_pipe or ""),
    }
    if relay.hides_console:
        # To a pipe, Python would hold its lines back, and raise on a character that the code page lacks.
        as_on_a_console = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": ":backslashreplace"}
        settings |= {name: os.environ.get(name) or value for name, value in as_on_a_console.items()}
    hooks = ["watch"]
    if watch.watch_steps:
        hooks.append("learning")
        settings["TORCHMEND_WATCH_STEPS"] = str(watch.watch_steps)
    if watch.guard_steps is not None:
        hooks.append("guard")
        settings["TORCHMEND_GUARD_STEPS"] = str(watch.guard_steps)
        settings["CUDA_LAUNCH_BLOCKING"] = os.environ.get("CUDA_LAUNCH_BLOCKING", "1")
    return environment(folder.events, hooks, early=["watch"], **settings)


class Supervisor:
    def __init__(self, folder: RunFolder, relay: Relay, watch: Watch, listener: Listener) -> None:
        self._folder, self._relay, self._watch, self._listener = folder, relay, watch, listener
        self._memory, self._load = MemoryWatch(), LoadWatch()
        self._reader = EventReader(folder.events) if folder.events and not folder.task else None
        self._read_at = 0.0
        self._hung_at: float | None = None
        self._stopped_at: float | None = None
        self._has_claim = self._has_failed = False
        self._sample_at, self._pace_at = 0.0, time.monotonic() + _FIRST_PACE
        self.signal: int | None = None  # one that was sent to us, and that the command died of

    def run(self, command: Sequence[str]) -> int:
        """Returns the command's status, which is negative for a signal. Raises CannotStartError."""
        relay = self._relay
        with contextlib.ExitStack() as stack:
            stack.callback(self._load.stop)
            stack.callback(relay.finish)
            signals = stack.enter_context(Signals())
            try:
                env = _environment(self._folder, relay, self._watch)
                job = Job(command, env, stdout=relay.stdout, stderr=relay.stderr)
            finally:
                relay.close_inlets()
            clock = Clock(self._watch.hang_timeout, job, relay, self._folder)
            while job.wait(_TICK) is None and not self._stopped_at:
                signals.pass_on(job)
                self._attend(clock)
            with self._contained():
                self._outlast(job, signals, clock)
                self._record_vanished(job)
            if signals.ending and sys.platform == "win32":  # The console has told them, and `end` only kills.
                job.linger(_TO_SAVE)
            status = job.end(grace=_TO_SAVE if signals.ending else 5)
            self.signal = (
                signals.ending if status in (-(signals.ending or 0), INTERRUPTED_ON_WINDOWS) else None
            )
            with self._contained():
                self._record_end(job.process.pid, status, self._stopped_at or signals.ending_at)
        if status == 0 and (printed_at := relay.copy.traceback_at):
            self._folder.record("traceback-printed", time=printed_at)
        return status

    @contextlib.contextmanager
    def _contained(self) -> Iterator[None]:
        """A fault of ours must not end the job."""
        try:
            yield
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                self._listener.say(Text("watching failed, and the job goes on: {error}", error=repr(error)))

    def _attend(self, clock: Clock) -> None:
        with self._contained():
            if (now := time.monotonic()) > self._sample_at:
                self._sample_at = now + _SAMPLE_EVERY
                self._memory.sample()
            if self._reader and now > self._read_at:
                events = self._reader.new()
                # With a thousand ranks on a shared disk, a look takes long.
                self._read_at = now + max(_READ_EVERY, 50 * (time.monotonic() - now))
                self._listener.events(events)
            if now > self._pace_at:
                self._offer_pace()
            if self._hung_at:
                self._look_for_recovery(clock)
            elif self._watch.hang_timeout:
                self._look_for_hang(clock)

    def _offer_pace(self) -> None:
        """Reports the pace once, as soon as there are enough steps, and not only when a long run ends."""
        self._pace_at += _FIRST_PACE / 4
        if self._folder.task:
            return
        if any(one.data.timed_steps >= 20 for one in recorded.pulses(self._folder.events)):
            self._pace_at = float("inf")
            self._record_load()
            self._listener.pace()

    def _record_load(self) -> None:
        if load := self._load.seen(recorded.pulses(self._folder.events)):
            self._folder.record("load", load)

    def _look_for_hang(self, clock: Clock) -> None:
        if (processes := clock.stalled()) is None:
            return
        now = self._hung_at = time.time()
        stop = self._watch.stop_on_hang
        done = sum(one.data.steps + one.data.batches + one.data.collectives for one in processes)
        self._has_claim = self._folder.claim(f"hang-{done}")
        flight.ask(self._folder, processes, str(done), pulse_interval(self._watch.hang_timeout))
        if self._has_claim:
            self._folder.record("hang", Hang(now - clock.progress_at, stop), time=now)
            for one in processes:
                event = one.event
                where = {"time": now, "host": event.host, "pid": event.pid, "rank": event.rank}
                self._folder.record("stalled", one.data, event.frames, **where)
        if stop:
            self._stopped_at = now
            self._listener.say(
                Text("no progress for {seconds} s; stopping the job", seconds=round(now - clock.progress_at))
            )
        elif self._has_claim:
            self._listener.hang()

    def _look_for_recovery(self, clock: Clock) -> None:
        assert self._hung_at is not None
        if clock.has_recovered(self._hung_at):
            self._hung_at = None
            if self._has_claim:
                flight.forget(self._folder)
                self._folder.record("resumed")
                self._listener.say(Text("the job is making progress again"))

    def _outlast(self, job: Job, signals: Signals, clock: Clock) -> None:
        """A script that starts its training with `&` and returns has not finished its job."""
        events = self._folder.events
        if job.process.returncode != 0 or events is None:
            return
        if (events / f"{host()}-{job.process.pid}.pulse").exists():  # It ran torch, so only workers are left.
            return
        began = active_at = time.monotonic()
        has_said = False
        while not (signals.ending or self._stopped_at) and (members := job.members()):
            spent = cpu_seconds(members)
            for _ in range(10):
                time.sleep(_TICK)
                self._attend(clock)
            now, pids = time.monotonic(), {one.pid for one in members}
            is_busy = abs(cpu_seconds(members) - spent) > 0.05
            active_at = now if is_busy else active_at
            own = [one for one in recorded.pulses(events) if one.event.host == host()]
            with_torch = [one.data for one in own if one.event.pid in pids]
            if not with_torch and (not is_busy or now - began > _STARTING_UP):
                return
            if now - active_at > _IDLE_FOR and not any(one.steps or one.batches for one in with_torch):
                return
            if with_torch and not has_said:
                has_said = True
                self._listener.say(Text("the command has returned, and its training goes on; still watching"))

    def _record_vanished(self, job: Job) -> None:
        """Behind a pipe, nothing else shows that a process was killed: only the shell learns its status."""
        own = [one for one in recorded.pulses(self._folder.events) if one.event.host == host()]
        cut_off = [one for one in own if not one.data.ended and (one.data.steps or len(own) == 1)]
        if job.process.returncode == 0 and cut_off and self._folder.takes_writes():
            for event in (one.event for one in cut_off):
                if event.pid != job.process.pid and not psutil.pid_exists(event.pid):
                    self._folder.record("vanished", time=event.time, pid=event.pid, rank=event.rank)

    def _record_end(self, pid: int, status: int, interrupted_at: float | None) -> None:
        folder = self._folder
        if interrupted_at and time.time() - interrupted_at > _SHRUGGED_OFF:
            interrupted_at = None
        if self._hung_at and self._has_claim and status == 0 and not interrupted_at:
            folder.record("resumed")
        if folder.events:
            ranks = {one.event.process: one.event.rank for one in recorded.pulses(folder.events)}
            for (where, child), when, name, frames in dumps.crashes(folder.events):
                rank = ranks.get((where, child))
                folder.record("crash", Crash(name), frames, time=when, host=where, pid=child, rank=rank)
            if folder.task is None:
                dumps.tidy(folder.events)
        self._record_load()
        number = -status if status < 0 else _CRASHES_ON_WINDOWS.get(status)
        how = Status(pid, signal=number) if number else Status(pid, code=status)
        folder.record("ended", Ended(how, self._memory.seen(), interrupted_at))
