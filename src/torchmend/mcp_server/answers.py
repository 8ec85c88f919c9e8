"""What the tools return: the JSON report, cut down to what a model can read whole.

A field whose name starts with `quoted` holds text from a log, a job or a repository.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field

from torchmend.model.findings import Location
from torchmend.model.text import shorten

Json = dict[str, Any]
_FINDINGS, _STEPS, _ITEMS = 5, 3, 8
_SENTENCE, _DIFF, _OUTPUT = 400, 6000, 1500  # characters


def _cut(sentences: list[str], most: int = _STEPS) -> list[str]:
    return [shorten(one, _SENTENCE) for one in sentences[:most]]


class Step(BaseModel):
    text: str
    command: str | None = Field(None, description="A shell command that does it. torchmend has not run it.")


def _steps(steps: list[Json], most: int = _STEPS) -> list[Step]:
    return [Step(text=shorten(one["text"], _SENTENCE), command=one["command"]) for one in steps[:most]]


def _place(place: Json | None) -> str | None:
    return str(Location(place["path"], place["line"], place.get("cell"))) if place else None


class Finding(BaseModel):
    cause: str
    severity: Literal["error", "warning"]
    confidence: Literal["confirmed", "likely", "possible"]
    message: str
    is_rival: bool = Field(description="Another explanation of the first finding's failure.")
    place: str | None
    quoted_line: str | None
    repeats: int = Field(description="Further findings of this cause.")
    evidence: list[str]
    notes: list[str]
    help: list[Step] = Field(description="The best comes first.")


def _finding(one: Json, repeats: int) -> Finding:
    return Finding(
        **{name: one[name] for name in ("cause", "severity", "confidence")},
        message=shorten(one["message"], _SENTENCE),
        is_rival=one["rival"],
        place=_place(one["location"]),
        quoted_line=one["excerpt"] and shorten(one["excerpt"], _SENTENCE),
        repeats=repeats,
        evidence=_cut([f"{each['text']} ({each['origin']})" for each in one["evidence"]]),
        notes=_cut(one["notes"], 2),
        help=_steps(one["help"]),
    )


class Diagnosis(BaseModel):
    verdict: Literal["error-found", "no-error-found", "unfinished"]
    unfinished: str | None = Field(description="Why the tool could not do its whole job. That is no pass.")
    findings: list[Finding] = Field(description="Errors first, in the order in which the run meets them.")
    other_causes: list[str] = Field(description="Of the findings that were left out.")
    not_checked: list[str]
    notes: list[str]


def diagnosis(report: Json) -> Json:
    groups: dict[tuple[str, str], list[Json]] = {}
    for one in report["findings"]:
        groups.setdefault((one["severity"], one["cause"]), []).append(one)
    has_failed = any(severity == "error" for severity, _ in groups)
    shown = [key for key in groups if key[0] == "error" or not has_failed][:_FINDINGS]
    unknown = (row for row in report.get("checked", ()) if row["status"] == "unknown")
    return {
        "verdict": "error-found"
        if has_failed
        else "unfinished"
        if report["unfinished"]
        else "no-error-found",
        "unfinished": report["unfinished"],
        "findings": [_finding(groups[key][0], len(groups[key]) - 1) for key in shown],
        "other_causes": [
            " at ".join(filter(None, [": ".join(key), _place(same[0]["location"])]))
            for key, same in groups.items()
            if key not in shown
        ],
        "not_checked": _cut([f"{row['topic']}: {row['text']}" for row in unknown], _ITEMS),
        "notes": _cut(report["notes"], _ITEMS),
    }


class Plan(Diagnosis):
    python: str | None = None
    torch: str | None = Field(None, description="Null if no build suits; the findings then say why.")
    commands: list[str] = Field([], description="These install it. torchmend has not run them.")
    reasons: list[str] = []
    edits_needed: list[str] = []
    then: list[Step] = []


def plan(report: Json) -> Plan:
    if not (made := report["plan"]):
        return Plan(**diagnosis(report))
    reasons = [f"{one['name']} {one['value']}".rstrip() + f": {one['reason']}" for one in made["choices"]]
    return Plan(
        **diagnosis(report),
        python=made["python"],
        torch=f"{made['torch']}+{made['variant']}",
        commands=made["commands"],
        reasons=[*_cut(reasons, _ITEMS), *_cut(made["cautions"])],
        edits_needed=_cut([*made["required_fixes"], *made["manual_fixes"]], _ITEMS),
        then=_steps([*made["rebuild"], *made["own_installs"]]),
    )


class Rehearsal(Diagnosis):
    steps: int = Field(description="The optimiser steps that every rank made.")
    peak_gib: list[float] = Field(description="The memory that each GPU would need.")
    quoted_output: str = Field(description="The end of what the job printed, unless it passed.")


def rehearsal(report: Json, output: str) -> Rehearsal:
    peaks = report["memory"]["peak_bytes"] if report["memory"] else []
    return Rehearsal(
        **diagnosis(report),
        steps=report["rehearsal"]["steps"],
        peak_gib=[round(one / 2**30, 2) for one in peaks[:_ITEMS]],
        quoted_output="" if report["rehearsal"]["outcome"] == "passed" else output[-_OUTPUT:],
    )


class Mending(Diagnosis):
    outcome: Literal["runs", "needs-data", "stuck"]
    reason: str | None
    steps: int = Field(description="The optimiser steps of the last rehearsal.")
    applied: bool = Field(description="Whether the project or its environment was changed.")
    changes: list[str] = Field(description="What helped, in order.")
    packages: list[str]
    quoted_diff: str
    is_diff_cut: bool
    needs_files: list[str] = Field(description="Data that only the user has.")
    ways_on: list[Step] = Field(description="Changes that need `unsafe`.")
    not_proved: list[str]
    real_run: str | None = Field(description="The command for the machine with the GPUs.")


def mending(report: Json) -> Mending:
    made = report["mend"]
    moved = (f"{one['name']} {one['old'] or '(new)'} -> {one['new']}" for one in made["packages"])
    return Mending(
        **diagnosis(report),
        outcome=made["outcome"],
        reason=made["reason"] and shorten(made["reason"], _SENTENCE),
        steps=(report.get("rehearsal") or {}).get("steps", 0),
        applied=made["applied"],
        changes=_cut([one["text"] for one in made["actions"] if one["kept"]], 2 * _ITEMS),
        packages=_cut(list(moved), 4 * _ITEMS),
        quoted_diff=made["diff"][:_DIFF],
        is_diff_cut=len(made["diff"]) > _DIFF,
        needs_files=_cut(made["needs"]["paths"] if made["needs"] else []),
        ways_on=_steps(made["ways_on"]),
        not_proved=_cut(made["not_proved"], _ITEMS),
        real_run=made["command"],
    )


class Undoing(BaseModel):
    notes: list[str]


class Releases(BaseModel):
    first: str
    last: str
    requirement: str


class Successor(BaseModel):
    name: str
    is_only_renamed: bool
    present_in: list[Releases]


class History(BaseModel):
    library: str
    name: str
    first_release_known: str
    last_release_known: str
    present_in: list[Releases] = Field(description="Empty if no release is seen to have the name.")
    is_certain: bool = Field(
        description="False if another release may have it too, in compiled or dynamic code."
    )
    in_version: bool | None = Field(description="Null if no version was given, or the tables cannot tell.")
    successors: list[Successor]
    changed_parameters: dict[str, list[str]] = Field(description="Each with the releases that take it.")
