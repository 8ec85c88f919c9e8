"""`torchmend mend`. The rounds go to standard error, and the account to standard output."""

from dataclasses import replace
from typing import Any

import click

from torchmend.cli import options, output, rehearsal_options
from torchmend.cli.next_step import after_mend
from torchmend.cli.report_file import ReportFile
from torchmend.cli.undoing import show_undo
from torchmend.i18n.language import speaker
from torchmend.model.errors import InputError
from torchmend.model.text import Text, printable
from torchmend.report import mend as rendering


class _Command(options.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click drops the `--`, and would then take the command's first word for the repository."""
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        if rest and not ctx.resilient_parsing:
            raise InputError(Text("name the command after `--`, as in `-- python train.py`"))
        ctx.params["command"] = tuple(args[at + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND"]


@click.command(
    "mend",
    cls=_Command,
    context_settings={"allow_extra_args": True},
    examples=(
        'torchmend mend . --gpu "RTX 5090" --create env -- python train.py',
        "torchmend mend . --python .venv --apply -- torchrun --nproc-per-node 2 train.py",
        "torchmend mend . --undo",
    ),
    short_help=Text("Get it to train."),
    help=Text(
        "Rehearse COMMAND on virtual GPUs, and cure one failure after another until it trains. Without "
        "--apply, neither the repository nor an existing environment changes. The exit status is 0 "
        "if it trains."
    ),
)
@click.argument("repo", default=".", metavar="[REPO]")
@click.option("--python", metavar="EXE", help=Text("The environment to mend. Default: the command's own."))
@click.option("--create", metavar="DIR", help=Text("Build a new environment in this folder."))
@options.apply
@options.undo
@options.unsafe
@options.gpu
@options.driver
@options.python_version
@options.torch_series
@options.mirror
@options.torch_mirror
@rehearsal_options.shared
@click.option("--rounds", type=int, default=40, metavar="N", help=Text("The most rehearsals. Default: 40."))
@click.option(
    "--time-limit",
    type=float,
    default=7200,
    metavar="SECONDS",
    help=Text("For all the rounds. Default: 7200."),
)
@options.output_format
@options.language
def command(
    undoing: bool, report_file: str | None, output_format: str, language: str, **arguments: Any
) -> int:
    if undoing:
        return show_undo(arguments["repo"], output_format, language, apply=arguments["apply"])
    from torchmend.commands.mend import mend

    say = speaker(language)
    destination = None if report_file is None else ReportFile(report_file, arguments["command"])
    report = mend(**arguments, announce=lambda sentence: click.echo(printable(say(sentence)), err=True))
    report = replace(report, next=after_mend(report))
    status = output.show(report, output_format, language, rendering)
    if destination:
        destination.write(output.saved_text(report, language, rendering))
    return status
