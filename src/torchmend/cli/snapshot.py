"""`torchmend snapshot`."""

import click

from torchmend.cli import machine_options, options, output, progress
from torchmend.commands.check import snapshot
from torchmend.model.text import Text


@click.command(
    "snapshot",
    cls=options.Command,
    examples=(
        "torchmend snapshot --python ~/envs/train > node.json",
        "torchmend check --machine node.json",
    ),
    short_help=Text("Save this machine's facts."),
    help=Text(
        "Print what `check` would judge as JSON, for --machine and for bug reports. The home folder, the "
        "account, the host and the GPUs' UUIDs are left out."
    ),
)
@click.argument("repo", required=False, metavar="[REPO]")
@machine_options.python
@machine_options.deep
@options.gpu
@options.driver
@click.option(
    "--format", type=click.Choice(["json"]), expose_value=False, help=Text("A snapshot is always JSON.")
)
@options.language
def command(
    repo: str | None, python: str | None, deep: bool, gpus: tuple[str, ...], driver: str | None, language: str
) -> None:
    announce = progress.of_trials(language)
    output.write(snapshot(repo, python=python, deep=deep, gpus=gpus, driver=driver, progress=announce))
