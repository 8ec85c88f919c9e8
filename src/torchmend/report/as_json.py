"""A report as JSON data. docs/json.md describes each field; fields may be added, never changed."""

from collections.abc import Iterable
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.facts import Facts
from torchmend.model.findings import SCHEMA, Evidence, Finding, Help, Location, Report
from torchmend.model.remedies import Install, Remedy
from torchmend.report import checked

_PLAIN_FACTS = (
    "gpu_count",
    "driver",
    "driver_cuda",
    "python",
    "torch",
    "torch_cuda",
    "torch_backend",
    "nvcc",
    "gcc",
    "system",
)


def facts_data(facts: Facts) -> dict[str, Any]:
    return {
        "gpus": [{"name": gpu.name, "capability": gpu.capability} for gpu in facts.gpus] or None,
        **{name: getattr(facts, name) for name in _PLAIN_FACTS},
        "torch_archs": list(facts.torch_archs) or None,
        "packages": dict(sorted(facts.packages.items())),
    }


def plain(value: Any, say: Say) -> Any:  # noqa: ANN401
    """Details and remedies hold text from logs, which loses its secrets like any other."""
    if isinstance(value, dict):
        return {key: plain(one, say) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [plain(one, say) for one in value]
    return say(value) if isinstance(value, str) else value


def remedy_data(remedy: Remedy | None, say: Say) -> object:
    packages = {"packages": remedy.packages} if isinstance(remedy, Install) else {}
    return plain({"kind": remedy.kind, **packages, **vars(remedy)}, say) if remedy else None


def help_data(steps: Iterable[Help], say: Say) -> list[dict[str, Any]]:
    return [
        {"text": say(step.text), "command": step.command, "remedy": remedy_data(step.remedy, say)}
        for step in steps
    ]


def _cell(cell: int | None) -> dict[str, int]:
    return {"cell": cell} if cell else {}


def location_data(location: Location) -> dict[str, Any]:
    return {"path": location.path, "line": location.line, **_cell(location.cell)}


def _evidence(items: Iterable[Evidence], say: Say) -> list[dict[str, str]]:
    return [{"text": say(item.text), "origin": say(item.origin)} for item in items]


def _finding(finding: Finding, say: Say) -> dict[str, Any]:
    frame = finding.frame
    return {
        "cause": finding.cause,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "rival": finding.rival,
        "message": say(finding.message),
        "details": plain(finding.details, say),
        "location": location_data(finding.location) if finding.location else None,
        "excerpt": finding.excerpt,
        "frame": {"path": frame.path, "line": frame.line, "function": frame.function, "code": frame.code}
        | _cell(frame.cell)
        if frame
        else None,
        "related": [location_data(location) for location in finding.related],
        "ranks": list(finding.ranks),
        "evidence": _evidence(finding.evidence, say),
        "ruled_out": _evidence(finding.ruled_out, say),
        "notes": [say(note) for note in finding.notes],
        "help": help_data(finding.help, say),
    }


def data(report: Report, say: Say) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "facts": facts_data(report.facts),
        "findings": [_finding(finding, say) for finding in report.findings],
        "notes": [say(note) for note in report.notes],
        "next": help_data([report.next], say)[0] if report.next else None,
        "unfinished": report.unfinished and say(report.unfinished),
        **checked.data(report.checked, say),
        **report.own_data(),
    }
