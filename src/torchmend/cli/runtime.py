"""`torchmend runtime`."""

from pathlib import Path

import click

from torchmend.cli import options, output
from torchmend.i18n.language import speaker
from torchmend.model.text import Text
from torchmend.remedies.runtime_copy import PACKAGE, copy_runtime


@click.command(
    "runtime",
    cls=options.Command,
    examples=("torchmend runtime --into .",),
    short_help=Text("Copy torchmend_runtime into a project."),
    help=Text("Copy torchmend_runtime into a project or an environment, for use from your own code."),
)
@click.option("--into", required=True, metavar="DIR", help=Text("A folder that your code imports from."))
@options.language
def command(into: str, language: str) -> None:
    path = Path(into, PACKAGE)
    if copy_runtime(Path(into)):
        message = Text("wrote `{path}`; import `torchmend_runtime.ops` from your code", path=path)
    else:
        message = Text("`{path}` is up to date", path=path)
    output.write(speaker(language)(message) + "\n")
