"""The remedies for one obstacle, in the order of how much they change."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from torchmend.causes import catalogue
from torchmend.causes.installation import package_missing
from torchmend.commands.mend import light_mmcv, searching, starting
from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.editing import Editing, portable
from torchmend.commands.mend.installs import Installs
from torchmend.commands.mend.trial import Trial
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.import_names import normalised, supplier_named, supplier_of
from torchmend.model.edits import Change
from torchmend.model.findings import Finding, Help
from torchmend.model.plan import Plan, PlanOptions, Project
from torchmend.model.remedies import EditSource, Install, Setting, pip_install
from torchmend.model.text import Text
from torchmend.planning.planner import plan_for
from torchmend.planning.whole import Whole
from torchmend.report.words import placed

_NUMPY = (
    "numpy"  # Compiled packages are built against it, so another release is a larger change than an edit.
)
_ASKS = re.compile(r"(?i)install|not available|is required|requires|NameError")
_OF_BUILDS = {"TORCH_CUDA_ARCH_LIST", "FORCE_CUDA", "CC", "CXX"}


class Choosing:
    """`ways_on` gathers the remedies that were not allowed."""

    def __init__(self, bench: Bench, installs: Installs, options: PlanOptions) -> None:
        self._bench, self._installs, self._options = bench, installs, options
        self.ways_on: list[Help] = []
        self.comes_and_goes = False  # of the failure in hand, which then is no release's doing

    @cached_property
    def _project(self) -> Project:
        return starting.project_of(self._bench.request)

    def other_torch(self, cause: str) -> Iterator[Attempt]:
        """The build that `plan` would choose."""
        bench = self._bench
        options = replace(self._options, interpreter="python", mending=bench.machine.torch is not None)
        project = replace(self._project, needs=None)
        plan = starting.reachable_plan(
            bench.request, bench.machine.facts, project, options, self._installs.runner
        )
        if isinstance(plan, Plan):
            yield self._installs.attempt(cause, Install(plan.installs), is_vouched=True)

    def _mmcv(self) -> str:
        plan = plan_for(
            self._bench.machine.facts, self._project, replace(self._options, interpreter="python")
        )
        return (plan.mmcv or "").partition("==")[2] if isinstance(plan, Plan) else ""

    def has_a_pin(self, finding: Finding) -> bool:
        return any(
            isinstance(step.remedy, Install) and self._installs.is_light(step.remedy, _NUMPY)
            for step in finding.help
        )

    def _setting(self, cause: str, setting: Setting) -> Attempt:
        bench, values = self._bench, dict(setting.variables)
        if folder := values.get("PYTHONPATH"):  # Advice gives it from the project's top.
            earlier = bench.state.variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            added = os.path.normpath(bench.request.root / bench.at_home(folder))
            values["PYTHONPATH"] = os.pathsep.join(filter(None, (added, earlier)))
        setting = replace(setting, variables=values)
        words = (f"{name}={value or ''}" for name, value in values.items())
        state = replace(bench.state, is_unsafe=bench.state.is_unsafe or setting.unsafe)
        return Attempt(
            cause,
            setting,
            Text("set `{variables}`", variables=" ".join(words)),
            setting,
            lambda: replace(state, variables={**state.variables, **values}),
        )

    def _settings(self, findings: Sequence[Finding]) -> Iterator[Attempt]:
        for finding, step in ((one, step) for one in findings for step in one.help):
            if isinstance(setting := step.remedy, Setting) and not _OF_BUILDS & setting.variables.keys():
                if setting.unsafe and not self._bench.request.unsafe:
                    self.ways_on.append(Help(Text("with `--unsafe`: {step}", step=step.text)))
                else:
                    yield self._setting(finding.cause, setting)

    def _declared(self, finding: Finding) -> Iterator[Install]:
        """For a missing module: the requirement that names it, or else those that are not installed."""
        installed, supplier = (
            self._bench.layered.installed(),
            supplier_named(finding.details.get("package", "")),
        )
        names = supplier.distributions if supplier else (normalised(finding.details["missing_module"]),)
        absent = [
            one
            for one in self._bench.stage.source.declared()
            if one.name not in (*installed, *FAMILY)
            and not (one.is_conda or one.may_be_private or one.folder or one.marker)
        ]
        own = [one for one in absent if one.name in names and (one.specifier or one.address or not supplier)]
        others = [one for one in absent if one.firmness == "required" and not supplier_named(one.name)]
        for one in own[:1] or ([] if supplier else others[:5]):
            if not (supplier and supplier.is_tied):
                yield pip_install(one.address or one.name + one.specifier)
                yield from [pip_install(one.name)] * bool(one.specifier and not supplier)

    def _offered(self, findings: Sequence[Finding]) -> Iterator[tuple[str, Install]]:
        for finding in findings:
            if finding.cause == package_missing.CAUSE.id and "missing_module" in finding.details:
                yield from ((finding.cause, one) for one in self._declared(finding))
            for step in () if finding.is_general else finding.help:
                if isinstance(step.remedy, Install) and self._installs.is_in_place(step.remedy):
                    yield finding.cause, step.remedy

    def _asked_for(self, trial: Trial) -> Iterator[tuple[str, Install]]:
        """A package whose import the project lets fail, and that its error then names."""
        installed = self._bench.layered.installed()
        words = set(re.findall(r"\w+", trial.said.lower())) if _ASKS.search(trial.said) else set()
        for name in self._bench.stage.source.usage().imports:
            supplier = supplier_of(name) if name.lower() in words else None
            if supplier and not (
                supplier.origin or supplier.is_tied or installed.keys() & {*supplier.distributions}
            ):
                yield package_missing.CAUSE.id, pip_install(supplier.distribution)

    def _unsafe(self, editing: Editing, changes: Sequence[Change]) -> Iterator[Attempt]:
        if self._bench.request.unsafe:
            yield editing.attempt(changes)
        else:
            what = placed(changes[0].what, editing.places(changes))
            self.ways_on.append(
                Help(Text("with `--unsafe`: {step}; {risk}", step=what, risk=changes[0].risk))
            )

    def _searched(self, trial: Trial, finding: Finding) -> Iterator[Attempt]:
        """A failure whose cause is known, and is not of the installation, is no release's doing.

        Where the tables know the releases that would do, those have been offered already.
        """
        cause = finding.cause
        if not finding.is_vague and not catalogue.is_of_the_installation(cause):
            return
        bench, project = self._bench, self._project
        date = Whole(project, project.needs, bench.machine.facts).date if project.needs else None
        is_dated = finding.confidence != "possible" and "requirement" in finding.details
        known = normalised(finding.details.get("package", "")) * is_dated
        for name in (one for one in searching.suspects(bench, trial) if one != known):
            installed = bench.layered.installed()[name].version
            for install in searching.releases(self._installs.resolver, name, installed, date and date.day):
                if self.comes_and_goes:
                    return
                yield self._installs.attempt(cause, install)._replace(is_blind=True)

    def findings_of(self, trial: Trial) -> Sequence[Finding]:
        """A program that prints its error and leaves, as argparse does, tells more in its output."""
        if trial.met and trial.met[0].is_vague and not (trial.event and trial.event.user_frame):
            return self._bench.explained(trial.output) or trial.met
        return trial.met

    def attempts(
        self, findings: Sequence[Finding], trial: Trial | None, *, may_search: bool = True
    ) -> Iterator[Attempt]:
        """`trial` met the findings. Without it they are foreseen."""
        if not findings:
            return
        installs, cause = self._installs, findings[0].cause
        yield from self._settings(findings)
        yield from light_mmcv.attempts(self._bench, installs, findings[0], self._mmcv)
        editing = Editing(self._bench, trial)
        changes, guesses = editing.of_failure(findings), editing.guesses()
        groups = [[one for one in changes if not one.risk], *guesses, [one for one in changes if one.risk]]
        safe, risky = ([one for one in groups if one and bool(one[0].risk) is kind] for kind in (False, True))
        offered = list(dict.fromkeys((*self._offered(findings), *(self._asked_for(trial) if trial else ()))))
        torches = [one for one in offered if installs.replaces(one[1], "torch")]
        others = [one for one in offered if one not in torches]
        for own, install in others:
            if not safe or (installs.is_light(install, _NUMPY) and not installs.moves_others(install)):
                yield installs.attempt(own, install)
        yield from map(editing.attempt, safe)
        yield from (installs.attempt(*one) for one in others)
        if any(
            isinstance(step.remedy, EditSource) and step.remedy.portable
            for one in findings
            for step in one.help
        ):
            yield from portable(self._bench, cause)
        yield from (attempt for one in risky for attempt in self._unsafe(editing, one))
        if not risky:
            yield from self._searched(trial, findings[0]) if trial and may_search else ()
            yield from (installs.attempt(*one) for one in torches)
