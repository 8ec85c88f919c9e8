"""Turns the end of the loop into a report: what changed, what that proves, and how to run it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchmend.causes import catalogue
from torchmend.causes.installation import extension_abi_mismatch
from torchmend.commands.cells import in_cells, saved_in, scripts_in
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.light_mmcv import ABSENT_OPERATORS
from torchmend.commands.mend.loop import Loop
from torchmend.commands.mend.trial import Trial
from torchmend.commands.rehearse import card_counts
from torchmend.evidence.machine.privacy import private_names
from torchmend.launch import notebooks
from torchmend.launch.interpreter import is_python, program_in
from torchmend.model import shell
from torchmend.model.edits import Edit
from torchmend.model.findings import Finding, errors_first, written_for
from torchmend.model.mend import MendReport, Outcome
from torchmend.model.remedies import Setting, Terminal
from torchmend.model.text import Text, some
from torchmend.remedies.edits import unified_diff

_COMPILED = (".so", ".pyd")


def edits_of(bench: Bench) -> list[Edit]:
    edits = (
        Edit(path, bench.scratch.before(path), content) for path, content in sorted(bench.state.files.items())
    )
    return [one for one in edits if one.before != one.after]


def is_elsewhere(finding: Finding) -> bool:
    """A lost name, or a package's library that cannot load, may lie in a part that nobody runs."""
    path = finding.location.path if finding.location else ""
    is_of_names = catalogue.is_of_the_installation(finding.cause)
    is_in_python = is_of_names and path.endswith((".py", ".ipynb")) and not path.endswith("setup.py")
    is_in_a_package = finding.cause == extension_abi_mismatch.CAUSE.id and "package" in finding.details
    return not finding.is_met and (is_in_python or is_in_a_package)


def _findings(bench: Bench, trial: Trial, is_clear: bool) -> tuple[Finding, ...]:
    """Once the way is clear, the failure that is left is no fault."""
    note = Text("the rehearsed steps did not come to this line, but a later part of the run may")
    found = []
    for one in trial.report.findings:
        if is_clear and one.severity == "error" and is_elsewhere(one):
            found.append(replace(one, severity="warning", notes=(note, *one.notes)))
        elif one.is_silent or not (is_clear and one.is_met and one.severity == "error"):
            found.append(one)
    return bench.at_home(errors_first(found))


def _outcome(loop: Loop, findings: tuple[Finding, ...], is_clear: bool) -> tuple[Outcome, str]:
    if (trial := loop.trial) is None:
        return "stuck", loop.spent or Text("no torch that suits could be installed")
    if not is_clear:
        return "stuck", loop.spent or Text("nothing that was tried cures this: {error}", error=trial.brief)
    if unbuilt := loop.extensions.unbuilt(trial):
        reason = Text("`{names}` could not be built, and has no stand-in", names=some(unbuilt))
        return "stuck", loop.spent or reason
    if error := next((one for one in findings if one.severity == "error"), None):
        if error.is_silent:
            return "stuck", Text("the command runs, and learns wrongly: {error}", error=error.message)
        return "stuck", loop.spent or Text("the real run would fail: {error}", error=error.message)
    if trial.stop and trial.is_a_limit:
        return "stuck", Text("the rehearsal could not finish: {reason}", reason=trial.report.unfinished or "")
    return "needs-data" if trial.stop else "runs", ""


def _proved(bench: Bench, trial: Trial) -> Iterator[str]:
    cards = card_counts(trial.job.gpus)
    if trial.job.steps and not trial.job.of["card-used"]:
        yield Text("optimiser steps on the CPU, as the command used no GPU: {steps}", steps=trial.job.steps)
    elif trial.job.steps:
        yield Text(
            "optimiser steps on {cards}, which were virtual: {steps}", cards=cards, steps=trial.job.steps
        )
    elif not trial.stop:
        yield Text(
            "the command ran to its end on {cards}, which were virtual, and made no optimiser step",
            cards=cards,
        )
    code = {Path(one.path).name.partition(".")[0]: one.code.targets for one in bench.machine.extensions}
    for module in bench.state.built:
        if targets := code.get(module.rpartition(".")[2]):
            yield Text(
                "`{name}` compiles and links, with GPU code for {targets}",
                name=module,
                targets=", ".join(targets),
            )
        else:
            yield Text("`{name}` compiles and links", name=module)


def _unproved(bench: Bench, trial: Trial) -> Iterator[str]:
    yield Text("no kernel ran on a real GPU")
    if bench.machine.facts.torch_backend == "cpu":
        yield Text("this torch is built for the CPU; for the real run, `torchmend plan` names its CUDA build")
    if not (trial.stop or trial.job.steps or trial.job.of["card-used"]):
        yield Text("the command put no tensor on a GPU")
    if ABSENT_OPERATORS in bench.layered.installed():
        yield Text("mmcv has no compiled operators; the rehearsed steps called none, but validation may")
    if skipped := [event.values["module"] for event in trial.job.of["build-skipped"]]:
        yield Text(
            "`{names}` is compiled when the real run starts, which was not tried",
            names=some(sorted(set(skipped))),
        )
    if not trial.stop and not trial.report.ran_to_end:
        yield Text("validation and the later steps were not run")
    yield from trial.report.notes


def _by_chance(loop: Loop) -> Iterator[str]:
    for stop, trial in loop.by_chance.items():
        place = ":".join(map(str, stop.places[-1][::2])) if stop.places else Text("unknown")
        yield Text(
            "some rehearsals failed at {place} and others did not, so the real run may fail too: {error}",
            place=place,
            error=trial.brief,
        )


def _real_command(bench: Bench) -> str:
    """The environment need not be activated for it."""
    request, base = bench.request, bench.layered.base
    words, variables = list(request.command), dict(bench.state.variables)
    first = program_in(words)
    if notebooks.named_in(words) is not None:
        return ""
    if is_python(words[first]) and os.sep not in words[first]:
        words[first] = str(base.python)
    elif (base.scripts / words[first]).is_file():
        words[first] = str(base.scripts / words[first])
    elif words[first] == "torchrun":
        words[first : first + 1] = [str(base.python), "-m", "torch.distributed.run"]
    lines = [shell.local_command("cd", str(request.start))] * (
        not request.start == Path.cwd() == request.root
    )
    if not Path(words[first]).is_relative_to(base.scripts):
        lines.append(f'export PATH={shell.quote(str(base.scripts))}:"$PATH"')
    lines += [Setting(variables).command(Terminal())] * bool(variables)
    return "\n".join([*lines, shell.local_command(*words)])


def account(loop: Loop) -> MendReport:
    bench, trial = loop.bench, loop.trial
    layered, edits = bench.layered, edits_of(bench)
    lacking = loop.lacking(trial) if trial else None
    is_clear = trial is not None and loop.is_clear(trial)
    findings = _findings(bench, trial, is_clear) if trial else ()
    outcome, reason = _outcome(loop, findings, is_clear)
    moved = (
        (name, layered.original[name].version if name in layered.original else None, one.version)
        for name, one in sorted(bench.state.packages.items())
    )
    report = MendReport(
        facts=bench.machine.facts,
        findings=findings,
        private_names=private_names(),
        outcome=outcome,
        reason=bench.at_home(reason),
        actions=bench.at_home(tuple(loop.actions)),
        rounds=bench.rounds,
        paths=tuple(one.path for one in edits),
        diff=unified_diff(one for one in edits if not one.path.endswith(_COMPILED)),
        requirements=tuple(sorted(one.requirement for one in layered.installed().values())),
        moved=tuple(moved),
        settings=bench.state.variables,
        python=str(layered.base.python),
        command=_real_command(bench),
        proved=tuple(_proved(bench, trial)) if trial else (),
        unproved=bench.at_home((*_by_chance(loop), *_unproved(bench, trial))) if trial else (),
        lacking=lacking
        and lacking._replace(paths=bench.at_home(lacking.paths), error=bench.at_home(lacking.error)),
        ways_on=loop.ways_on if outcome == "stuck" else (),
        rehearsal=trial and trial.report,
        log=str(bench.log) if trial else "",
    )
    # The actions name lines of the user's own files, and the last rehearsal those of the edited ones.
    report = replace(report, actions=in_cells(report.actions, saved_in(bench.request.root)))
    report = in_cells(report, lambda: scripts_in(bench.stage.texts))
    return written_for(
        report, Terminal(python=report.python, installer=trial.report.terminal.installer if trial else "pip")
    )
