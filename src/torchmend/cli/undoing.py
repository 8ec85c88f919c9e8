"""`--undo`, which `fix` and `mend` share."""

import click

from torchmend.cli import output
from torchmend.i18n.language import speaker
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.report import as_json
from torchmend.report import fix as rendering


def show_undo(repo: str, output_format: str, language: str, *, apply: bool) -> int:
    if apply:
        raise InputError(Text("--undo cannot go with --apply"))
    from torchmend.commands.fix import undo

    report, say = undo(repo), speaker(language)
    if output_format == "json":
        output.write_json(as_json.data(report, say))
    elif output_format == "sarif":
        output.write_sarif(report, say)
    elif output_format == "markdown":
        output.write(rendering.undo_markdown(report, language))
    else:
        for note in report.notes:
            click.echo(say(note), err=True)
    return 0
