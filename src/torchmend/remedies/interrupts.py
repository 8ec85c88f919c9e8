"""Keeps a signal from ending the process while the user's files are half written."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Those that end a process and come from outside it: a terminal, `kill`, `timeout`, Slurm or a CPU limit.
_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGBREAK")


@contextmanager
def _noted(react: Callable[[int], None]) -> Iterator[None]:
    """Delays the first signal until the block ends. A signal that the caller handles is left alone."""
    heard: list[int] = []
    ours = os.getpid()

    def note(number: int, _: object) -> None:
        if os.getpid() != ours:  # a forked worker has nothing to tidy
            os._exit(128 + number)
        heard.append(number)
        if len(heard) == 1:
            react(number)

    before = {
        number: signal.signal(number, note)
        for number in signal.Signals
        if number.name in _ENDING
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])


@contextmanager
def held() -> Iterator[None]:
    """Lets short work finish before a signal takes effect."""
    with _noted(lambda _: None):
        yield


@contextmanager
def raised() -> Iterator[None]:
    """Raises one exception in long work when a signal comes, and lets it tidy up undisturbed."""

    def stop(number: int) -> None:
        raise SystemExit(128 + number)

    with _noted(stop):
        yield
