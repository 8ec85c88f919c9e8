"""Shows on standard error how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import click

from torchmend.i18n.language import speaker
from torchmend.model.text import Text

_ON_A_TERMINAL, _IN_A_LOG = 0.2, 10.0  # seconds between updates
_MANY_BYTES = 16 << 20


class _Line(ExitStack):
    """A terminal gets one line, which is overwritten and wiped at the end. A log gets a new one each time."""

    def __init__(self, language: str) -> None:
        super().__init__()
        self.is_live = sys.stderr.isatty()
        self._say, self._last = speaker(language), time.monotonic()

    @cached_property
    def _redraw(self) -> Callable[[str], None]:
        """rich is slow to import, so a short job never gets here."""
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False, highlight=False)
        live = self.enter_context(
            Live(
                console=console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
        )
        console.show_cursor()  # or it would stay hidden after a kill
        return lambda line: live.update(line, refresh=True)

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= (_ON_A_TERMINAL if self.is_live else _IN_A_LOG)

    def show(self, text: Text) -> None:
        self._last = time.monotonic()
        if self.is_live:
            self._redraw(self._say(text))
        else:
            click.echo(self._say(text), err=True)


@contextmanager
def of_files(language: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the number of label files that are done, and their total."""

    def advance(done: int, total: int) -> None:
        if line.is_due():
            line.show(Text("labels: {done} of {total} files", done=done, total=total))

    with _Line(language) as line:
        yield advance


@contextmanager
def of_bytes(total: int | None, language: str) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the size of each piece that is read. Only a terminal shows the sum."""
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if line.is_live and done >= _MANY_BYTES and line.is_due():
            amount = f"{done >> 20}/{total >> 20}" if total else done >> 20
            line.show(Text("reading: {amount} MB", amount=amount))

    with _Line(language) as line:
        yield advance


def of_trials(language: str) -> Callable[[str], None]:
    """Returns a function to call with each device that `--deep` tries."""

    def announce(device: str) -> None:
        if sys.stderr.isatty():
            click.echo(speaker(language)(Text("trying {device}", device=device)), err=True)

    return announce
