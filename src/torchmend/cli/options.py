"""Options that mean the same in every command."""

from collections.abc import Callable
from typing import Any

import click

from torchmend.cli.command import Command as Command
from torchmend.cli.output import SHOWS_ALL
from torchmend.i18n.language import LANGUAGES, default_language
from torchmend.model.text import Text


def _card_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Shells split a name at its spaces, and a GPU is also known by its name without them."""
    from torchmend.knowledge.cuda import cards

    names = {card.name.removeprefix("GeForce ").replace(" ", "-") for card in cards.all_cards()}
    return sorted(name for name in names if name.lower().startswith(typed.lower()))


gpu = click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="NAME",
    shell_complete=_card_names,
    help=Text('The GPUs, such as "RTX 3090", 2xV100 or sm_86. Repeatable.'),
)
driver = click.option("--driver", metavar="VERSION", help=Text("The NVIDIA driver, such as 535.104."))
python_version = click.option("--python-version", metavar="X.Y", help=Text("The Python version."))
torch = click.option("--torch", metavar="VERSION", help=Text("The torch build, such as 2.1.0+cu118."))
torch_series = click.option("--torch", metavar="X.Y[.Z]", help=Text("Only this series or release of torch."))
mirror = click.option("--mirror", metavar="URL", help=Text("Your mirror of PyPI."))
torch_mirror = click.option(
    "--torch-mirror", metavar="URL", help=Text("Your mirror of download.pytorch.org/whl.")
)
apply = click.option("--apply", is_flag=True, help=Text("Write the changes, and a record that undoes them."))
undo = click.option(
    "--undo", "undoing", is_flag=True, help=Text("Take back the latest --apply, also an interrupted one.")
)
unsafe = click.option(
    "--unsafe",
    is_flag=True,
    help=Text("Also make changes that can alter results, the batch size or what gets unpickled."),
)
repo = click.option("--repo", metavar="DIR", help=Text("The source that the run comes from."))
ignore = click.option(
    "--ignore", multiple=True, metavar="PATH", help=Text("A part of REPO to leave out. Repeatable.")
)
silence = click.option(
    "--silence",
    multiple=True,
    metavar="CAUSE[:PATH]",
    help=Text("Leave this cause out: everywhere, or in one file or folder of REPO. Repeatable."),
)
page_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help=Text("The format. Default: text."),
)
_report_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown", "sarif"]),
    default="text",
    help=Text("Markdown is for a bug report, and hides private names. SARIF is for code scanning."),
)
report_file = click.option(
    "--report", "report_file", metavar="FILE", help=Text("Also write the report there, as JSON or SARIF.")
)
_shows_all = click.option(
    "--all",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, is_given: context.meta.update({SHOWS_ALL: is_given}),
    help=Text("Show every finding in full, and all that was checked."),
)


def output_format(function: Callable[..., Any]) -> Callable[..., Any]:
    return _report_format(_shows_all(function))


language = click.option(
    "--lang",
    "language",
    type=click.Choice(LANGUAGES),
    default=lambda: click.get_current_context().obj or default_language(),
    help=Text("The language. Default: the locale's."),
)
