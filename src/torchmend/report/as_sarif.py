"""A report as SARIF 2.1.0, for code scanning. Each cause is a rule, and each finding a result."""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from torchmend._version import __version__
from torchmend.i18n.language import Say
from torchmend.model.findings import Finding, Location, Report
from torchmend.report import as_json, words

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_UNSAFE = re.compile(r"(?!(?<=^[A-Za-z]):/)[^\w/.~-]", re.ASCII)  # in an address; a drive keeps its colon


class Files(NamedTuple):
    folder: str  # in which the report's relative paths start
    line_in_notebook: Callable[[Location], int | None]  # finds a cell's line in the JSON


def _message(text: str) -> dict[str, str]:
    """In a message, square brackets make links and braces take arguments."""
    return {"text": re.sub(r"([\[\]])", r"\\\1", text).replace("{", "{{").replace("}", "}}")}


def _percent(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))


def _location(place: Location, files: Files, say: Say) -> dict[str, Any]:
    path = say(place.path)
    absolute = next((one for one in (PureWindowsPath(path), PurePosixPath(path)) if one.is_absolute()), None)
    whole = absolute or PurePosixPath(files.folder) / path.replace("\\", "/")
    address = _UNSAFE.sub(_percent, whole.as_posix())
    physical: dict[str, Any] = {
        "artifactLocation": {"uri": f"file:///{address.lstrip('/')}" if whole.is_absolute() else address}
    }
    if line := files.line_in_notebook(place) if place.cell else place.line:
        physical["region"] = {"startLine": line}
    return {"physicalLocation": physical, **({"message": _message(say(str(place)))} if place.cell else {})}


def _result(finding: Finding, rules: list[str], files: Files, say: Say) -> dict[str, Any]:
    steps = (
        f"{say(words.HELP)}: {say(one.text)}" + f"\n{one.command}" * bool(one.command) for one in finding.help
    )
    places = [_location(one, files, say) for one in (finding.location or Location("."), *finding.related)]
    # Without the line's number, so that an edit above it does not make it a new result.
    mark = ascii(
        (
            finding.cause,
            finding.location and finding.location.path,
            finding.excerpt,
            finding.details.get("name"),
        )
    )
    return {
        "ruleId": finding.cause,
        "ruleIndex": rules.index(finding.cause),
        "level": finding.severity,
        "message": _message("\n".join([say(finding.message), *steps])),
        "locations": places[:1],
        "relatedLocations": [{"id": at, **one} for at, one in enumerate(places[1:])],
        "partialFingerprints": {"torchmend/v1": hashlib.sha256(mark.encode()).hexdigest()[:32]},
        "properties": {"confidence": finding.confidence, "details": as_json.plain(finding.details, say)},
    }


def data(report: Report, say: Say, pages: Mapping[str, tuple[str, str]], files: Files) -> dict[str, Any]:
    """`pages` has each cause's title and explanation."""
    ids = list(dict.fromkeys(one.cause for one in report.findings))
    rules = [
        {
            "id": cause,
            "shortDescription": _message(say(pages[cause][0])),
            "fullDescription": _message(say(pages[cause][1])),
            "help": _message(f"torchmend causes {cause}"),
        }
        for cause in ids
    ]
    notices = [("note", one) for one in report.notes] + [("error", report.unfinished)] * bool(
        report.unfinished
    )
    invocation = {
        "executionSuccessful": not report.unfinished,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(say(text or ""))} for level, text in notices
        ],
    }
    run = {
        "tool": {"driver": {"name": "torchmend", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(one, ids, files, say) for one in report.findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
