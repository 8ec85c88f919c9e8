"""`torchmend fix`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from torchmend.cli import machine_options, options, output
from torchmend.cli.next_step import after_fix
from torchmend.cli.undoing import show_undo
from torchmend.commands.fix import fix, fix_portable
from torchmend.i18n.language import speaker
from torchmend.model.text import Text
from torchmend.remedies.undo import undo_command
from torchmend.report import fix as rendering
from torchmend.report.as_text import next_lines


@click.command(
    "fix",
    cls=options.Command,
    examples=(
        "torchmend fix . --python .venv",
        "torchmend fix . --torch 2.14.1 --gpu 2xV100 --apply",
        "torchmend fix . --portable",
        "torchmend fix . --undo",
    ),
    short_help=Text("Change the code for me."),
    help=Text(
        "Print the changes that would mend a repository for this machine and torch, as a diff. Its code is "
        "read, never run. The exit status is 1 if an error would remain."
    ),
)
@click.argument("repo", default=".", metavar="[REPO]")
@options.apply
@options.undo
@options.unsafe
@click.option(
    "--portable",
    is_flag=True,
    help=Text("Replace the extensions that have stand-ins with plain PyTorch."),
)
@machine_options.python
@machine_options.machine
@options.gpu
@options.driver
@options.python_version
@options.torch
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME==VERSION",
    help=Text("The release of another package to edit for, such as numpy==2.1. Repeatable."),
)
@options.ignore
@options.silence
@options.output_format
@options.language
def command(
    repo: str,
    portable: bool,
    apply: bool,
    undoing: bool,
    ignore: tuple[str, ...],
    output_format: str,
    language: str,
    **target: Any,
) -> int:
    if undoing:
        return show_undo(repo, output_format, language, apply=apply)
    if portable:
        report = fix_portable(repo, apply=apply, ignore=ignore)
    else:
        report = fix(repo, apply=apply, ignore=ignore, **target)
    report, say = replace(report, next=after_fix(report)), speaker(language)
    if portable and any(target.values()):
        alone = Text("`--portable` only adds files; for the other fixes, run `fix` without it")
        report = replace(report, notes=(*report.notes, alone))
    if output_format == "json":
        output.write_json(rendering.data(report, say))
        return int(report.failed)
    if output_format == "sarif":
        output.write_sarif(report, say)
        return int(report.failed)
    terminal = output.terminal(sys.stderr)
    if output_format == "markdown":
        output.write(rendering.markdown(report, language))
    else:
        # Standard output holds the diff alone, so that it can be saved and applied.
        if not apply:
            shown = "".join(f"{line}\n" for line in rendering.diff_lines(report.diff))
            output.write(shown if sys.stdout.isatty() else report.diff)
        for line in rendering.text_lines(report, say, terminal):
            click.echo(line, err=True)
    click.echo(say(rendering.summary(report)), err=True)
    if report.undo:
        click.echo("    " + undo_command(Path(repo)), err=True)
    for line in next_lines(report.next, say, terminal):
        click.echo(line, err=True)
    return int(report.failed)
