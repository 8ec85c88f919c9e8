"""A report that has only findings to show, in the three formats."""

from torchmend.model.findings import Report
from torchmend.report import as_json, as_text

data, text = as_json.data, as_text.render


def markdown(report: Report, language: str) -> str:
    from torchmend.report import as_markdown  # its redaction is slow to import

    return as_markdown.render(report, language)
