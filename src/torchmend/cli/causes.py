"""`torchmend causes`."""

import click

from torchmend.cli import options, output
from torchmend.commands import causes
from torchmend.i18n.language import speaker
from torchmend.model.findings import SCHEMA
from torchmend.model.text import Text
from torchmend.report import pages


def _ids(_context: click.Context, _argument: click.Parameter, typed: str) -> list[str]:
    return [page.id for page in causes.pages() if page.id.startswith(typed)]


@click.command(
    "causes",
    cls=options.Command,
    examples=(
        "torchmend causes",
        "torchmend causes label-out-of-range",
    ),
    help=Text("List the causes, or show the page of one."),
)
@click.argument("cause", required=False, metavar="[ID]", shell_complete=_ids)
@options.page_format
@options.language
def command(cause: str | None, output_format: str, language: str) -> None:
    say = speaker(language)
    chosen = [causes.page(cause)] if cause else causes.pages()
    if output_format == "json":
        return output.write_json(
            {"schema": SCHEMA, "causes": [pages.page_data(page, say) for page in chosen]}
        )
    if output_format == "markdown":
        lines = pages.page_markdown(chosen[0], say) if cause else pages.list_markdown(chosen, say)
    else:
        terminal = output.terminal()
        lines = pages.page_text(chosen[0], say, terminal) if cause else pages.list_text(chosen, say, terminal)
    return output.write("\n".join(lines) + "\n")
