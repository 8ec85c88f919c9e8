"""Leads from each command to the next, with the paths and options that the user typed."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchmend.cli.typed import Typed, card_options, line
from torchmend.model import shell
from torchmend.model.facts import Facts
from torchmend.model.findings import Check, Finding, Help, R, Report, written_for
from torchmend.model.remedies import EditSource, Install, Torchmend
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.evidence.repo.walk import Tree
    from torchmend.model.edits import FixReport
    from torchmend.model.mend import MendReport
    from torchmend.model.plan import Impasse, PlanReport


_COMPILED = ("setup.py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx")
_TRY = Text("try a few steps on virtual GPUs")


def _is_ours(step: Help, *commands: str) -> bool:
    return isinstance(step.action, Torchmend) and step.action[0] in commands


def _join(typed: Typed, finding: Finding) -> Help | None:
    """Bring in the machine or the source, where the cause can be seen but which `explain` has not read."""
    from torchmend.causes import catalogue

    where = catalogue.cause(finding.cause).visible_in
    is_settled = finding.confidence == "confirmed"
    if where == "log" or (is_settled and (where != "source" or typed.repo)):
        return None
    needs_machine = not (typed.has_machine or is_settled or (where == "source" and typed.values["gpus"]))
    more = ["--repo", "."] * (typed.repo is None) + ["--here"] * needs_machine
    if not more:
        return None
    if needs_machine:
        text = Text("in the project's folder, on the machine that failed, let torchmend look at both")
    else:
        text = Text("in the project's folder, let torchmend look at the source")
    if "-" in (typed.values["logs"] or "-"):  # standard input cannot be read again
        return Check(text, typed.then("check", typed.folder))
    return Check(text, typed.again(*more))


def _after_error(typed: Typed, report: Report) -> Iterator[Help | None]:
    from torchmend.causes import catalogue

    first = report.findings[0]
    if typed.name == "explain":
        yield _join(typed, first)
    if typed.repo and typed.name != "plan" and catalogue.cause(first.cause).visible_in == "build":
        text = Text("find the torch that suits both the machine and this code")
        yield Check(text, typed.then("plan", typed.folder, facts=report.facts))
    yield from (step for step in first.help if isinstance(step.action, EditSource))
    yield from (step for step in first.help if _is_ours(step, "labels", "check"))
    yield from first.help


def _tree(typed: Typed) -> Tree:
    from torchmend.evidence.repo.walk import walk

    return walk(typed.repo or ".", typed.values.get("ignore", ()))


def _after_check(typed: Typed, report: Report) -> Help:
    """With no error found."""
    from torchmend.evidence.repo.jobs import label_configs

    if any(row.topic == "demands" and row.status == "warning" for row in report.checked):
        steps = (step for one in report.findings for step in one.help)
        if plan := next((step for step in steps if _is_ours(step, "plan")), None):
            return plan
    if {row.status for row in report.checked if row.topic == "labels"} == {"unknown"}:
        return Check(
            Text("no label was read; put the data where the config says, then check again"), typed.again()
        )
    tree = _tree(typed)
    if not typed.values["config"] and (configs := label_configs(tree)):
        text = Text("compare the label files with the config that you train with")
        return Check(text, typed.again("--config", "FILE" if configs[1:] else configs[0]))
    return _rehearsal(typed, tree, _TRY, report.facts)


def _guarded(job: Sequence[str]) -> Help:
    text = Text("on the real GPUs, the guard makes any error in the first steps exact")
    return Check(text, line("run", "--guard", "--", *job))


def _rehearsal(typed: Typed, tree: Tree, text: Text, facts: Facts) -> Help:
    from torchmend.evidence.repo.jobs import training_job

    repo, job = Path(typed.repo or "."), ["COMMAND"]
    if words := training_job(tree, typed.values.get("config")):
        # The arguments' paths start in the repository.
        job = [
            typed.interpreter(),
            shell.operand(str(repo / words[0])),
            *(words[1:] if repo.samefile(".") else ()),
        ]
    if sys.platform == "win32":
        return _guarded(job)
    card = [] if typed.values.get("gpus") or card_options(facts) else ["--gpu", "NAME"]
    if not facts.torch:
        text = Text("this Python has no torch, so let `mend` build an environment and try a few steps in it")
        gpus = card or card_options(facts)
        return Check(
            text, line("mend", str(repo), *gpus, "--create", "DIR", "--", "python", *(job[1:] or job))
        )
    return Check(text, typed.then("rehearse", "--repo", str(repo), *card, "--", *job, facts=facts))


def guided(report: R) -> R:
    """`report` with its commands filled in, and the one to type next."""
    typed = Typed()
    options = tuple((name, tuple(typed.carried(name, report.facts))) for name in ("check", "plan", "fix"))
    if typed.values.get("latest"):
        newest = ("--torch", report.facts.torch or "")
        options = tuple(
            (name, (*words, *(["--latest"] if name == "check" else newest))) for name, words in options
        )
    report = written_for(report, replace(report.terminal, repo=typed.folder, options=options))
    if report.failed and report.findings:
        return replace(report, next=report.next or next(filter(None, _after_error(typed, report)), None))
    if typed.name == "check" and typed.repo and not (report.unfinished or typed.values["latest"]):
        return replace(report, next=_after_check(typed, report))
    if typed.name == "labels" and typed.values["repair"]:
        if sys.platform == "win32":
            text = Text("point the program at the copies, then start it with the guard")
            return replace(report, next=replace(_guarded(["COMMAND"]), text=text))
        text = Text("point the program at the copies, then try a few steps on virtual GPUs")
        return replace(report, next=Check(text, line("rehearse", "--gpu", "NAME", "--", "COMMAND")))
    is_a_notebook = any(word.endswith(".ipynb") for word in typed.values.get("command", ()))
    if (
        typed.name == "rehearse" and getattr(report, "tier", None) and not is_a_notebook
    ):  # None: torch never started
        words = typed.values["command"]
        if largest := getattr(report, "largest", None):
            from torchmend.commands.fitting import with_number

            words = with_number(words, largest)
        elif typed.values["largest"]:  # the command still lacks its number
            return report
        return replace(report, next=_guarded(words))
    return report


def _way_out(typed: Typed, impasse: Impasse) -> Help | None:
    """Of the changes that make a plan possible, the first that a command can try."""
    for way in impasse.ways_out:
        if way.kinds == ("python",):
            text = Text("plan a new environment with Python {python}", python=way.python)
            return Check(text, typed.again("--python-version", way.python, without="python_version"))
    return None


def after_plan(report: PlanReport) -> Help | None:
    typed, plan = Typed(), report.plan
    if report.impasse:
        return _way_out(typed, report.impasse)
    if plan is None or (report.failed and not plan.required_fixes):
        return None
    python = report.created or plan.interpreter
    words = [typed.folder] if typed.repo else []
    words += typed.cards(report.facts) + ["--python", python] * (python != "python")
    if plan.required_fixes:
        text = Text("once it is installed, print the edits that this torch needs")
        text = Text("print the edits that this torch needs") if report.created else text
        return Check(text, line("fix", *words, "--torch", f"{plan.torch}+{plan.variant}"))
    return None if report.created else Help(Text("after installing, confirm it"), line("check", *words))


def after_mend(report: MendReport) -> Help | None:
    typed = Typed()

    def again(*more: str, without: str = "") -> str:
        ours = typed.again(*more, without=f"report_file {without}")
        return f"{ours} -- {shell.local_command(*typed.values['command'])}"

    remedies = (step.remedy for one in report.findings if one.severity == "error" for step in one.help)
    if not typed.values["create"] and any(isinstance(one, Install) and one.python for one in remedies):
        text = Text("this takes another Python, so let it build a new environment")
        return Check(text, again("--create", "DIR", without="python"))
    if report.ways_on and not typed.values["unsafe"]:
        return Check(Text("if you accept that, let it go on"), again("--unsafe"))
    if report.outcome == "needs-data":
        return Check(Text("put the data there, or name its place in the command, and go on"), again())
    if report.outcome == "runs" and report.is_pending:
        return Check(Text("if the changes look right, write them"), again("--apply"))
    if report.outcome == "runs" and report.is_applied:
        return Check(
            Text("start the real run; this would take the changes back"), line("mend", typed.folder, "--undo")
        )
    return None


def after_fix(report: FixReport) -> Help | None:
    typed = Typed()
    if report.paths and not report.undo:
        return Check(Text("if the diff looks right, write it"), typed.again("--apply"))
    if report.withheld and (report.failed or not report.undo):
        return Check(Text("see the edits that need a look"), typed.again("--unsafe", without="apply"))
    if report.failed:
        return Check(
            Text("see what is left, and what to do about it"),
            typed.then("check", typed.folder),
        )
    if not report.undo:
        return None
    needs_build = any(path.endswith(_COMPILED) for path in report.paths)
    text = Text("rebuild the extensions, then try a few steps on virtual GPUs") if needs_build else _TRY
    return _rehearsal(typed, _tree(typed), text, report.facts)
