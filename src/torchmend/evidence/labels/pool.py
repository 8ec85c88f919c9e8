"""Runs a job over many files on all cores, with a bounded number of them in flight."""

from __future__ import annotations

import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from torchmend.model.errors import InputError
from torchmend.model.text import Text

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")
R = TypeVar("R")

_FEW = 16  # files, which are read sooner than a pool starts
_LARGEST_BATCH = 64


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that is killed."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def _executor(workers: int) -> Executor:
    """Spawning would run the caller's script again, so threads serve where forking is not safe."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    if sys.platform == "linux" and threading.active_count() == 1:
        try:
            if not multiprocessing.current_process().daemon:
                return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_parent)
        except OSError:  # a container without /dev/shm has no semaphores
            pass
    return ThreadPoolExecutor(workers)


def _each(job: Callable[[T], R], batch: list[T]) -> list[R]:
    return list(map(job, batch))


def _pooled(job: Callable[[T], R], items: Iterator[T], workers: int, size: int) -> Iterator[R]:
    from concurrent.futures import BrokenExecutor

    executor = _executor(workers)
    flying: deque[Future[list[R]]] = deque()
    try:
        while batch := list(islice(items, size)):
            flying.append(executor.submit(_each, job, batch))
            if len(flying) > 3 * workers:
                yield from flying.popleft().result()
        while flying:
            yield from flying.popleft().result()
    except BrokenExecutor as error:
        raise InputError(Text("a worker was killed, perhaps for lack of memory; try `--jobs 1`")) from error
    finally:
        executor.shutdown(cancel_futures=True)


def run(job: Callable[[T], R], items: Iterable[T], total: int, jobs: int | None) -> Generator[R, None, None]:
    """Yields the results in the order of `items`."""
    workers = min(jobs or cores(), total // (_FEW // 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, about large images and damaged metadata
        if workers < 2:
            yield from map(job, items)
        else:
            yield from _pooled(job, iter(items), workers, min(_LARGEST_BATCH, total // (workers * 8)))
