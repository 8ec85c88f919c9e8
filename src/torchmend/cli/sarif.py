"""`--format sarif`. Its paths start in the working folder, and not in the repository as a report's do."""

from pathlib import Path

import click

from torchmend.causes import catalogue
from torchmend.i18n.language import Say
from torchmend.model import notebook
from torchmend.model.findings import Location, Report
from torchmend.report import as_sarif


def sarif_data(report: Report, say: Say) -> object:
    repo, here = Path(click.get_current_context().params.get("repo") or ".").resolve(), Path.cwd().resolve()

    def line_in_notebook(place: Location) -> int | None:
        text = (repo / place.path).read_text(encoding="utf-8", errors="replace")
        return notebook.line_in_file(text, place.cell or 1, place.line or 1)

    folder = repo.relative_to(here) if repo.is_relative_to(here) else repo
    pages = {
        one.id: (one.title, one.why) for one in (catalogue.cause(each.cause) for each in report.findings)
    }
    return as_sarif.data(report, say, pages, as_sarif.Files(folder.as_posix(), line_in_notebook))
