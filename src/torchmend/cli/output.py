"""Writes to standard output, whatever its encoding."""

import errno
import json
import os
import sys
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Any, Protocol, TextIO

import click

from torchmend.cli.next_step import guided
from torchmend.i18n.language import LANGUAGES, Say, default_language, speaker
from torchmend.model.errors import InputError
from torchmend.model.findings import Report
from torchmend.model.secrets import hide_in
from torchmend.model.text import Text
from torchmend.report import plain
from torchmend.report.terminal import Terminal

SHOWS_ALL = "torchmend.all"  # the key under which the command line holds `--all`
_WIDEST = 120


def language_in(args: Sequence[str]) -> str:
    """The language for help and errors, which come before the options are parsed."""
    ours = takewhile(lambda arg: arg != "--", args)  # the rest is the user's command
    words = [part for arg in ours for part in (arg.split("=", 1) if arg.startswith("--lang=") else [arg])]
    chosen = [value for name, value in pairwise(words) if name == "--lang" and value in LANGUAGES]
    return chosen[-1] if chosen else default_language()


def terminal(stream: TextIO | None = None) -> Terminal:
    """rich's `Console` can tell this too, but importing it adds 11% to explaining a short log."""
    stream = stream or sys.stdout
    is_brief = not click.get_current_context().meta.get(SHOWS_ALL)
    if not stream.isatty():
        return Terminal(is_brief=is_brief)
    width, rows = os.get_terminal_size(stream.fileno())
    # The old Windows console prints escapes as they are; Windows Terminal announces itself.
    capable = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    colour, height = capable and not os.environ.get("NO_COLOR"), min(max(rows - 2, 22), Terminal.height)
    return Terminal(min(width, _WIDEST) if width >= 40 else None, colour, is_brief, height)


def write(text: str | bytes) -> None:
    """Bytes go out as they are, as a patch must."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        if isinstance(text, bytes):
            sys.stdout.buffer.write(text)
        else:
            sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again at exit
        closed = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)
        if error.errno not in closed:  # `| head` has read what it wanted
            raise InputError(Text("cannot write the output: {reason}", reason=error.strerror)) from None


def write_json(data: object) -> None:
    is_utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    text = json.dumps(hide_in(data), indent=2, ensure_ascii=not is_utf8)
    write(
        "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
        + "\n"
    )


def write_sarif(report: Report, say: Say) -> None:
    from torchmend.cli.sarif import sarif_data

    write_json(sarif_data(report, say))


class Forms(Protocol):
    """A module of `torchmend.report` that renders one kind of report."""

    def data(self, report: Any, say: Say) -> object: ...
    def markdown(self, report: Any, language: str) -> str: ...
    def text(self, report: Any, say: Say, terminal: Terminal) -> str: ...


def report_file_text(report: Report, language: str, forms: Forms = plain) -> str:
    """The JSON that `show` prints, in ASCII."""
    return json.dumps(hide_in(forms.data(guided(report), speaker(language))), indent=2) + "\n"


def saved_text(report: Report, language: str, forms: Forms = plain) -> str:
    """What `--report` writes: that JSON, or SARIF if it was asked for."""
    if click.get_current_context().params["output_format"] != "sarif":
        return report_file_text(report, language, forms)
    from torchmend.cli.sarif import sarif_data

    return json.dumps(hide_in(sarif_data(guided(report), speaker(language))), indent=2) + "\n"


def show(report: Report, output_format: str, language: str, forms: Forms = plain) -> int:
    """Print the report with its next step, and return the exit status that goes with it."""
    report, say = guided(report), speaker(language)
    if output_format == "json":
        write_json(forms.data(report, say))
    elif output_format == "sarif":
        write_sarif(report, say)
    elif output_format == "markdown":
        write(forms.markdown(report, language))
    else:
        write(forms.text(report, say, terminal()))
    return 1 if report.failed else 2 if report.unfinished else 0
