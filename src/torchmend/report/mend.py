"""The account that `mend` ends with, in the three formats."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.findings import Finding, Help
from torchmend.model.mend import MendReport
from torchmend.model.remedies import Setting
from torchmend.model.remedies import Terminal as Typing
from torchmend.model.text import Text, some
from torchmend.report import as_json, as_markdown, as_text, fix, markup, rehearsal, words
from torchmend.report.terminal import Terminal

_MOST_DIFF_LINES = 120


def _summary(report: MendReport) -> str:
    if report.outcome == "stuck":
        return Text("stuck: {reason}", reason=report.reason)
    if report.lacking and report.lacking.paths:
        return Text("needs data: all that is left is `{paths}`", paths=some(report.lacking.paths))
    if report.lacking:
        return Text("needs data: the script stops with `{error}`", error=report.lacking.error)
    if report.is_pending:
        return Text("it runs with these changes, which are not written yet")
    return Text("it runs")


def _versions(report: MendReport) -> Iterator[Help]:
    for name, old, new in (one for one in report.moved if one[1]):
        yield Help(Text("{package} {new}, in place of {old}", package=name, old=old, new=new))
    if added := [f"{name} {new}" for name, old, new in report.moved if not old]:
        yield Help(Text("added: {packages}", packages=some(added, 30)))
    if report.facts.torch and report.requirements:
        yield Help(
            Text(
                "Python {python} with torch {torch}; the JSON report lists all {count} releases",
                python=report.facts.python,
                torch=next(
                    (one[7:] for one in report.requirements if one.startswith("torch==")), report.facts.torch
                ),
                count=len(report.requirements),
            )
        )


def _is_worth_a_line(finding: Finding) -> bool:
    """What `check` says of compilers and kernels matters little once the run is past them."""
    is_in_python = finding.location is not None and finding.location.path.endswith((".py", ".ipynb"))
    return (
        finding.severity == "warning"
        and finding.confidence != "possible"
        and (finding.is_met or is_in_python)
    )


def _real_run(report: MendReport) -> list[Help]:
    if report.command:
        return [Help(Text("on the machine with the GPUs"), report.command)]
    text = Text(
        "open the notebook again in a fresh kernel of `{python}`, and run all its cells", python=report.python
    )
    lines = Setting(dict(report.settings)).command(Typing(shell="notebook"))
    return [Help(text), *[Help(Text("put this into its first cell"), lines)] * bool(lines)]


def _sections(report: MendReport) -> dict[str, list[Help]]:
    is_stuck = report.outcome == "stuck"
    dropped = (one for one in report.actions if not one.kept and is_stuck)
    warnings = (one for one in report.findings if _is_worth_a_line(one))
    sections: dict[str, list[Help]] = {
        Text("What helped"): [Help(one.text) for one in report.actions if one.kept],
        Text("What was tried in vain"): [
            Help(Text("{step}: {reason}", step=one.text, reason=one.result)) for one in dropped
        ],
        Text("Versions"): list(_versions(report)),
        Text("Proved"): list(map(Help, report.proved)),
        Text("Not proved"): [] if is_stuck else list(map(Help, report.unproved)),
        Text("Warnings"): []
        if is_stuck
        else [Help(words.placed(one.message, filter(None, [one.location]))) for one in warnings],
        Text("What the project says about its data"): [
            Help(Text("{place}: `{line}`", place=place, line=line))
            for place, line in (report.lacking.hints if report.lacking else ())
        ],
        Text("The way on"): list(report.ways_on),
        Text("The real run"): [] if is_stuck else _real_run(report),
    }
    return {heading: steps for heading, steps in sections.items() if steps}


def _shown(report: MendReport) -> MendReport:
    """Of the findings, only those that stop the run."""
    errors = [one for one in report.findings if one.severity == "error"]
    notes = [Text("the command's last output is in `{log}`", log=report.log)] * (
        report.outcome == "stuck" and bool(report.log)
    )
    met = [one for one in errors if one.is_met]
    return replace(report, findings=tuple((met or errors)[:2]), notes=(*report.notes, *notes))


def text(report: MendReport, say: Say, terminal: Terminal) -> str:
    diff = fix.diff_lines(report.diff)
    lines = ["", *diff[:_MOST_DIFF_LINES]] if diff else []
    if diff[_MOST_DIFF_LINES:]:
        lines.append(
            say(
                Text(
                    "{count} more lines; `--format json` gives the whole diff",
                    count=len(diff) - _MOST_DIFF_LINES,
                )
            )
        )
    lines += [
        line for heading, steps in _sections(report).items() for line in terminal.section(heading, steps, say)
    ]
    rest = as_text.render(_shown(report), say, terminal, summary=_summary(report))
    return "\n".join([*lines, "", rest])


def markdown(report: MendReport, language: str) -> str:
    def lead(say: Say, clean: Say) -> Iterator[str]:
        for heading, steps in _sections(report).items():
            yield from (f"### {say(heading)}", "", *markup.steps(steps, say, clean), "")
        if report.diff:
            yield from (*markup.block(map(clean, fix.diff_lines(report.diff)), "diff"), "")

    return as_markdown.render(_shown(report), language, lead, _summary(report))


def data(report: MendReport, say: Say) -> dict[str, Any]:
    last = rehearsal.data(report.rehearsal, say) if report.rehearsal else {}
    lacking = report.lacking
    return {
        **as_json.data(report, say),
        "memory": last.get("memory"),
        "rehearsal": last.get("rehearsal"),
        "mend": {
            "outcome": report.outcome,
            "reason": say(report.reason) or None,
            "actions": [
                {
                    "cause": one.cause,
                    "remedy": as_json.remedy_data(one.remedy, say),
                    "kept": one.kept,
                    "text": say(one.text),
                    "result": say(one.result) or None,
                }
                for one in report.actions
            ],
            "rounds": report.rounds,
            "diff": fix.as_utf8(report.diff),
            "files": report.paths,
            "requirements": report.requirements,
            "packages": [{"name": name, "old": old, "new": new} for name, old, new in report.moved],
            "settings": dict(report.settings),
            "python": report.python or None,
            "command": report.command or None,
            "proved": list(map(say, report.proved)),
            "not_proved": list(map(say, report.unproved)),
            "needs": lacking
            and {
                "paths": lacking.paths,
                "error": lacking.error,
                "docs": [{**as_json.location_data(place), "text": line} for place, line in lacking.hints],
            },
            "ways_on": as_json.help_data(report.ways_on, say),
            "applied": report.is_applied,
            "log": report.log or None,
        },
    }
