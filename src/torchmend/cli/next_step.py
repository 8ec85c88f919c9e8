"""Leads from each command to the next, with the paths and options that the user typed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from torchmend.cli.typed import Typed, card_options, line
from torchmend.model import shell
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Help, Report
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.evidence.repo.walk import Tree
    from torchmend.model.edits import FixReport
    from torchmend.model.plan import Impasse, PlanReport

R = TypeVar("R", bound=Report)

_COMPILED = ("setup.py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx")
_TRY = Text("try a few steps on virtual GPUs")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


def _filled(step: Help, typed: Typed, facts: Facts) -> Help:
    """A cause knows which command mends it, but not how this user names the repository and the machine."""
    words = (step.command or "").split()
    if words[:3] == ["torchmend", "check", "."] and typed.name == "explain":
        return replace(step, command=typed.then("check", typed.folder, *words[3:], facts=facts))
    if words[:2] not in (["torchmend", "fix"], ["torchmend", "plan"]) or typed.name == "plan":
        return step
    return replace(step, command=typed.then(words[1], typed.folder, *words[2:], facts=facts))


def _join(typed: Typed, finding: Finding) -> Help | None:
    """Bring in the machine or the source, where the cause can be seen but which `explain` has not read."""
    from torchmend.causes import catalogue

    where = catalogue.all_causes()[finding.cause].visible_in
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
        return Help(text, typed.then("check", typed.folder))
    return Help(text, typed.again(*more))


def _missing_module(typed: Typed, finding: Finding, facts: Facts) -> Help | None:
    """An import failed, of a well-known package, the project itself, or an extension with a portable twin."""
    said = _NO_MODULE.search(" ".join([finding.excerpt or "", *(one.text for one in finding.evidence)]))
    if not said or finding.cause not in ("unexplained", "extension-not-built"):
        return None
    from torchmend.evidence.repo.portable_modules import extensions_in
    from torchmend.evidence.repo.texts import Texts
    from torchmend.knowledge.libraries import supplier_of

    install = (typed.interpreter(), "-m", "pip", "install")
    if package := supplier_of(said[1]):
        keep = ["numpy<2"] * facts.packages.get("numpy", "").startswith("1.")  # or an old torch loses it
        text = Text("install the package that supplies `{name}`", name=said[1])
        return Help(text, shell.local_command(*install, package, *keep))
    if typed.repo and all(
        Path(typed.repo, name).is_file() for name in ("setup.py", f"{said[1]}/__init__.py")
    ):
        text = Text("`{name}` is this project's own package; build and install it in place", name=said[1])
        return Help(
            text,
            shell.local_command(*install, "--no-build-isolation", "--no-deps", "-e", typed.folder),
        )
    modules = extensions_in(Texts(_tree(typed))).modules if typed.repo else ()
    if any(module.name == said[1].rpartition(".")[2] and not module.source for module in modules):
        text = Text("build `{name}`, or put plain PyTorch in its place", name=said[1])
        return Help(text, typed.then("fix", typed.folder, "--portable", facts=facts))
    return None


def _after_error(typed: Typed, report: Report) -> Iterator[Help | None]:
    from torchmend.causes import catalogue

    first = report.findings[0]
    yield _missing_module(typed, first, report.facts)
    if typed.name == "explain":
        yield _join(typed, first)
    if typed.repo and typed.name != "plan" and catalogue.all_causes()[first.cause].visible_in == "build":
        text = Text("find the torch that suits both the machine and this code")
        yield Help(text, typed.then("plan", typed.folder, facts=report.facts))
    yield from (
        s for s in first.help if re.match("torchmend (?:fix|labels|check .*--config)", s.command or "")
    )
    yield from first.help


def _tree(typed: Typed) -> Tree:
    from torchmend.evidence.repo.walk import walk

    return walk(typed.repo or ".", typed.values.get("ignore", ()))


def _after_check(typed: Typed, report: Report) -> Help:
    """With no error found."""
    from torchmend.evidence.repo.jobs import label_configs

    if any(row.topic == "demands" and row.status == "warning" for row in report.checked):
        steps = (step for one in report.findings for step in one.help)
        if plan := next((step for step in steps if (step.command or "").startswith("torchmend plan")), None):
            return plan
    if {row.status for row in report.checked if row.topic == "labels"} == {"unknown"}:
        return Help(
            Text("no label was read; put the data where the config says, then check again"), typed.again()
        )
    tree = _tree(typed)
    if not typed.values["config"] and (configs := label_configs(tree)):
        text = Text("compare the label files with the config that you train with")
        return Help(text, typed.again("--config", "FILE" if configs[1:] else configs[0]))
    return _rehearsal(typed, tree, _TRY, report.facts)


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
    card = [] if typed.values.get("gpus") or card_options(facts) else ["--gpu", "NAME"]
    return Help(text, typed.then("rehearse", "--repo", str(repo), *card, "--", *job, facts=facts))


def guided(report: R) -> R:
    """`report` with its commands filled in, and the one to type next."""
    typed = Typed()
    findings = tuple(
        replace(one, help=tuple(_filled(step, typed, report.facts) for step in one.help))
        for one in report.findings
    )
    report = replace(report, findings=findings)
    if report.failed:
        return replace(report, next=report.next or next(filter(None, _after_error(typed, report)), None))
    if typed.name == "check" and typed.repo:
        return replace(report, next=_after_check(typed, report))
    if typed.name == "labels" and typed.values["repair"]:
        text = Text("point the program at the copies, then try a few steps on virtual GPUs")
        return replace(report, next=Help(text, line("rehearse", "--gpu", "NAME", "--", "COMMAND")))
    if typed.name == "rehearse" and getattr(report, "tier", None):  # None: torch never started
        text = Text("on the real cards, the guard makes any error in the first steps exact")
        return replace(report, next=Help(text, line("run", "--guard", "--", *typed.values["command"])))
    return report


def _way_out(typed: Typed, impasse: Impasse) -> Help | None:
    """Of the changes that make a plan possible, the first that a command can try."""
    for way in impasse.ways_out:
        if way.kinds == ("python",):
            text = Text("plan a new environment with Python {python}", python=way.python)
            return Help(text, typed.again("--python-version", way.python, without="python_version"))
    return None


def after_plan(report: PlanReport) -> Help | None:
    typed, plan = Typed(), report.plan
    if report.impasse:
        return _way_out(typed, report.impasse)
    if plan is None or report.failed:
        return None
    python = report.created or plan.interpreter
    words = [typed.folder] if typed.repo else []
    words += typed.cards(report.facts) + ["--python", python] * (python != "python")
    if plan.required_fixes:
        text = Text("once it is installed, print the edits that this torch needs")
        return Help(text, line("fix", *words, "--torch", f"{plan.torch}+{plan.variant}"))
    return None if report.created else Help(Text("after installing, confirm it"), line("check", *words))


def after_fix(report: FixReport) -> Help | None:
    typed = Typed()
    if report.paths and not report.undo:
        return Help(Text("if the diff looks right, write it"), typed.again("--apply"))
    if report.withheld and (report.failed or not report.undo):
        return Help(Text("see the edits that need a look"), typed.again("--unsafe", without="apply"))
    if report.failed:
        return Help(
            Text("see what is left, and what to do about it"),
            typed.then("check", typed.folder),
        )
    if not report.undo:
        return None
    needs_build = any(path.endswith(_COMPILED) for path in report.paths)
    text = Text("rebuild the extensions, then try a few steps on virtual GPUs") if needs_build else _TRY
    return _rehearsal(typed, _tree(typed), text, report.facts)
