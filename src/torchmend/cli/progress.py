"""Shows on standard error how far a long job has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import click

from torchmend.i18n.language import speaker
from torchmend.model.text import Text
from torchmend.report.terminal import columns, padded

_ON_A_TERMINAL, _IN_A_LOG = 0.2, 10.0  # seconds between updates
_MANY_BYTES = 16 << 20


class _Line:
    """A terminal gets one line, which is overwritten and wiped at the end. A log gets a new one each time."""

    def __init__(self, language: str) -> None:
        self.live = sys.stderr.isatty()
        self._say, self._width, self._last = speaker(language), 0, time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= (_ON_A_TERMINAL if self.live else _IN_A_LOG)

    def is_blank(self) -> bool:
        return not self._width

    def show(self, text: Text) -> None:
        line = self._say(text)
        self._last, self._width = time.monotonic(), max(self._width, columns(line))
        sys.stderr.write(f"\r{padded(line, self._width)}" if self.live else f"{line}\n")
        sys.stderr.flush()

    def close(self) -> None:
        if self.live and self._width:
            sys.stderr.write(f"\r{' ' * self._width}\r")


@contextmanager
def of_files(language: str) -> Iterator[Callable[[int, int], None]]:
    """Hears the number of label files that are done, and their total."""

    def advance(done: int, total: int) -> None:
        if line.is_due():
            line.show(Text("labels: {done} of {total} files", done=done, total=total))

    with closing(_Line(language)) as line:
        yield advance


@contextmanager
def of_bytes(total: int | None, language: str) -> Iterator[Callable[[int], None]]:
    """Hears the size of each piece that is read. Only a terminal is told, and only once they are many."""
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if line.live and done >= _MANY_BYTES and (line.is_blank() or line.is_due()):
            amount = f"{done >> 20}/{total >> 20}" if total else done >> 20
            line.show(Text("reading: {amount} MB", amount=amount))

    with closing(_Line(language)) as line:
        yield advance


def of_trials(language: str) -> Callable[[str], None]:
    """Hears each device that `--deep` tries."""

    def announce(device: str) -> None:
        if sys.stderr.isatty():
            click.echo(speaker(language)(Text("trying {device}", device=device)), err=True)

    return announce
