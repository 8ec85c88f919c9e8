"""`torchmend plan`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import click

from torchmend.cli import machine_options, options, output
from torchmend.cli.next_step import after_plan
from torchmend.commands.plan import PLATFORMS, plan
from torchmend.model import shell
from torchmend.model.remedies import Installer
from torchmend.model.secrets import hide
from torchmend.model.text import Text
from torchmend.report import plan as rendering


def _announce(words: Sequence[str]) -> None:
    click.echo(f"$ {hide(shell.local_command(*words))}", err=True)


@click.command(
    "plan",
    cls=options.Command,
    examples=(
        "torchmend plan",
        'torchmend plan . --gpu "RTX A4000" --driver 470.86 --python-version 3.7',
        "torchmend plan . --create ../env",
    ),
    short_help=Text("What should I install?"),
    help=Text(
        "Plan all that REPO needs: the torch build that suits the GPUs, the driver and the Python, and the "
        "other packages in releases that work with the code. Without REPO, the newest torch that suits."
    ),
)
@click.argument("repo", required=False, metavar="[REPO]")
@machine_options.python
@machine_options.machine
@options.gpu
@options.driver
@options.python_version
@click.option(
    "--platform", type=click.Choice(PLATFORMS), help=Text("The system to plan for. Default: this one.")
)
@options.torch_series
@click.option(
    "--installer",
    type=click.Choice(get_args(Installer)),
    help=Text("Whose commands to use. Default: uv with --create and in its own environments, else pip."),
)
@options.mirror
@options.torch_mirror
@options.ignore
@click.option("--create", metavar="DIR", help=Text("Build the environment in this new folder, and check it."))
@options.output_format
@options.language
def command(output_format: str, language: str, **arguments: Any) -> int:
    report = plan(**arguments, announce=_announce)
    return output.show(replace(report, next=after_plan(report)), output_format, language, rendering)
