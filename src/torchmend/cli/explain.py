"""`torchmend explain`."""

import glob
import sys

import click

from torchmend.cli import machine_options, options, output, progress
from torchmend.commands.explain import explain_run, explain_sources, machine_of
from torchmend.commands.given import given_facts
from torchmend.evidence.logs import sources
from torchmend.i18n.language import speaker
from torchmend.model.errors import InputError
from torchmend.model.text import Text


def _matches(name: str) -> list[str]:
    """cmd and PowerShell leave wildcards to the program. A bracket is an ordinary character there."""
    if sys.platform != "win32" or not {"*", "?"} & set(name):
        return [name]
    return sorted(glob.glob(name.replace("[", "[[]"))) or [name]  # noqa: PTH207 - it may be absolute


def _open(path: str, language: str) -> list[sources.Source]:
    if path != "-":
        return sources.from_path(path)
    if sys.stdin is None:
        raise InputError(Text("name at least one log"))
    if sys.stdin.isatty():
        click.echo(
            speaker(language)(Text("paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter)")),
            err=True,
        )
    return [sources.from_stream(sys.stdin.buffer, "<stdin>")]


@click.command(
    "explain",
    cls=options.Command,
    examples=(
        "torchmend explain train.log",
        'torchmend explain logs/ --gpu "RTX 3090"',
        "python train.py 2>&1 | torchmend explain --here",
    ),
    short_help=Text("Why did it fail?"),
    help=Text("Explain a failed run from its logs: files, folders, gzip files, notebooks or standard input."),
)
@click.argument("logs", nargs=-1, metavar="[LOG]...")
@options.repo
@machine_options.python
@machine_options.here
@machine_options.machine
@options.gpu
@options.driver
@options.python_version
@options.torch
@options.output_format
@options.language
def command(
    logs: tuple[str, ...],
    repo: str | None,
    python: str | None,
    here: bool,
    machine: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    python_version: str | None,
    torch: str | None,
    output_format: str,
    language: str,
) -> int:
    logs = tuple(path for name in logs for path in _matches(name))
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version, torch=torch)
    observed = machine_of(given, python, here, machine, repo)
    if report := explain_run(logs, given, observed, repo):
        return output.show(report, output_format, language)
    opened = [source for path in dict.fromkeys(logs or ["-"]) for source in _open(path, language)]
    with progress.of_bytes(sum(source.size or 0 for source in opened), language) as advance:
        report = explain_sources(opened, given, advance, observed, repo)
    return output.show(report, output_format, language)
