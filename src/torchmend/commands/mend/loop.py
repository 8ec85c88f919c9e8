"""Rehearse, carry out the best remedy, and rehearse again."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import PurePosixPath

from torchmend.causes import catalogue
from torchmend.causes.cause import Trait
from torchmend.commands.diagnosing import report_on, with_source
from torchmend.commands.mend import elsewhere
from torchmend.commands.mend.attempt import Attempt, Move, move
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.choosing import Choosing
from torchmend.commands.mend.editing import Editing
from torchmend.commands.mend.extensions import Extensions
from torchmend.commands.mend.installs import Installs
from torchmend.commands.mend.trial import Trial
from torchmend.evidence.repo.lacking import lacking_in
from torchmend.evidence.repo.texts import kind_of
from torchmend.model.edits import Change
from torchmend.model.findings import Finding, Help
from torchmend.model.mend import Action, Lacking, RefusedError, Stop
from torchmend.model.observations import Observations
from torchmend.model.plan import PlanOptions
from torchmend.model.remedies import Install
from torchmend.model.text import Text
from torchmend.model.versions import numbers

_MOST_ASIDE = 2  # errors in a row that a change of releases may bring about at one line, and be cured
_REPEATS = 2  # further rehearsals that a release must pass, if only a search has found it
_OLDEST_TORCH = (1, 4)  # that a rehearsal can use
_NO_BETTER = Text("the failure stayed the same")
_STILL_THERE = Text("the fault is still there")


class _SpentError(Exception):
    """The rounds or the time ran out."""


def _is_foreseen(finding: Finding, trial: Trial) -> bool:
    def fault(one: Finding) -> Hashable:
        return one.cause, one.severity, one.location and one.location.path, one.details.get("name")

    return fault(finding) in map(fault, trial.report.findings)


def _is_for_a_build(change: Change) -> bool:
    """Such an edit waits for its build, which may never be needed."""
    path = PurePosixPath(change.location.path)
    return kind_of(path) == "native" or path.suffix == ".pyx" or path.name == "setup.py"


def _sooner(trial: Trial) -> Text:
    return Text("the run failed sooner: {error}", error=trial.brief)


class Loop:
    """`save` is called whenever the state and the actions are worth keeping."""

    def __init__(
        self,
        bench: Bench,
        installs: Installs,
        options: PlanOptions,
        actions: Iterable[Action],
        save: Callable[[Sequence[Action]], None],
    ) -> None:
        self.bench, self._installs, self._save = bench, installs, save
        self._choosing, self.extensions = Choosing(bench, installs, options), Extensions(bench, installs)
        self._announce = bench.announce
        self.actions = list(actions)
        self.trial: Trial | None = None  # of the bench's state
        self.spent = ""
        self.by_chance: dict[Stop, Trial] = {}  # the failures that one of two like rehearsals did not have
        self._tried: set[Hashable] = set()

    @property
    def ways_on(self) -> tuple[Help, ...]:
        return tuple(dict.fromkeys(self._choosing.ways_on))

    def _require_room(self) -> None:
        request = self.bench.request
        if time.monotonic() > request.deadline:
            raise _SpentError(Text("the time ran out; run this again to go on, or raise `--time-limit`"))
        if self.bench.rounds >= request.rounds:
            raise _SpentError(Text("the rounds ran out; run this again to go on, or raise `--rounds`"))

    def _rehearse(self) -> Trial:
        self._announce(Text("round {number}: rehearsing", number=self.bench.rounds + 1))
        trial = self.bench.rehearse()
        if not trial.stop:
            self._announce(Text("  it runs; optimiser steps: {steps}", steps=trial.job.steps))
            return trial
        error = trial.brief
        path, _, line = trial.stop.places[-1] if trial.stop.places else ("", "", 0)
        place = f"{path}:{line}"
        self._announce(
            Text("  at {place}: {error}", place=place, error=error)
            if path
            else Text("  {error}", error=error)
        )
        return trial

    def _start(self, attempt: Attempt) -> bool:
        """Carries it out, unless it has had its turn. Its action is added, and is not kept yet."""
        if attempt.key in self._tried:
            return False
        self._require_room()
        self._tried.add(attempt.key)
        self._announce(Text("  trying: {remedy}", remedy=attempt.text))
        self.actions.append(Action(attempt.cause, attempt.remedy, attempt.text))
        before = self.bench.state
        try:
            self.bench.hold(attempt.carry_out())
        except RefusedError as error:
            self.bench.hold(before)
            self._drop(len(self.actions) - 1, error.reason)
            return False
        return True

    def _drop(self, first: int, reason: str) -> None:
        self._announce(Text("  taken back: {reason}", reason=reason))
        self.actions[first:] = [
            replace(one, kept=False, result=one.result or reason) for one in self.actions[first:]
        ]

    def _keep(self, first: int) -> None:
        self.actions[first:] = [replace(one, kept=not one.result) for one in self.actions[first:]]

    def _first_that_helps(
        self, attempts: Iterable[Attempt], judge: Callable[[Attempt, Trial], Trial | str]
    ) -> Trial | None:
        """`judge` gives the trial to go on from, or else why the remedy is taken back."""
        for attempt in attempts:
            before, first = self.bench.state, len(self.actions)
            verdict: Trial | str = ""
            try:
                if self._start(attempt) and isinstance(verdict := judge(attempt, self._rehearse()), Trial):
                    self._keep(first)
                    return verdict
            except _SpentError as error:
                verdict = error.args[0] if self.actions[first:] else ""
                raise
            finally:
                if not isinstance(verdict, Trial):
                    self.bench.hold(before)
                    if verdict:
                        self._drop(first, verdict)
        return None

    def lacking(self, trial: Trial) -> Lacking | None:
        bench, event = self.bench, trial.event
        if not trial.stop or trial.is_a_limit or (event and event.kind != "crash"):
            return None
        return lacking_in(
            trial.said, event, trial.output, bench.command, bench.scratch.start, bench.stage.texts
        )

    def is_clear(self, trial: Trial) -> bool:
        """Whether no remedy of the job's own is called for."""
        return not trial.stop or trial.is_a_limit or self.lacking(trial) is not None

    def _advance(self, trial: Trial, seen: tuple[Trial, ...] = ()) -> Trial | None:
        versions = {name: one.version for name, one in self.bench.layered.installed().items()}

        def judge(attempt: Attempt, after: Trial) -> Trial | str:
            if attempt.is_a_guess and move(trial.stop, after.stop) is Move.BACK:
                after = self._past_chance(trial, after, seen)
            moved = move(trial.stop, after.stop)
            if any(move(one.stop, after.stop) is Move.SAME for one in (trial, *seen)):
                return _NO_BETTER
            if moved is Move.BACK:
                return _sooner(after)
            for _ in range(_REPEATS * attempt.is_blind):
                if move(trial.stop, self._again(after).stop) is Move.SAME:
                    self._choosing.comes_and_goes = True
                    return Text("the failure came back, so it strikes only in some runs")
            now = self.bench.layered.installed()
            has_moved = isinstance(attempt.remedy, Install) and any(
                now[name].version != version for name, version in versions.items()
            )
            if moved is Move.ON or not (has_moved or attempt.is_a_guess) or self.is_clear(after):
                return after
            further = self._advance(after, (*seen, trial)) if len(seen) < _MOST_ASIDE else None
            return further or Text("the same line failed in another way: {error}", error=after.brief)

        findings = self._choosing.findings_of(trial)
        others = self._choosing.attempts(findings, trial, may_search=not seen)
        after = self._first_that_helps(chain(self.extensions.for_findings(findings), others), judge)
        if after:
            self._note_cured(trial)
        return after

    def _past_chance(self, trial: Trial, sooner: Trial, seen: tuple[Trial, ...]) -> Trial:
        """A rewrite changed only the failing line, so a sooner failure may be one that strikes by chance."""
        cured = self._advance(sooner, (*seen, trial)) if len(seen) < _MOST_ASIDE else None
        return cured or self._again(sooner)

    def _again(self, first: Trial) -> Trial:
        """Another rehearsal of the same state."""
        self._require_room()
        second = self._rehearse()
        if (moved := move(first.stop, second.stop)) is not Move.SAME:
            worse = first if moved is Move.ON else second
            self.by_chance |= {worse.stop: worse} if worse.stop else {}
        return second

    def _note_cured(self, trial: Trial) -> None:
        bench = self.bench
        if trial.stop:
            self.by_chance.pop(trial.stop, None)
        for path, _, line in trial.stop.places[-1:] if trial.stop else ():
            text = b"".join((bench.scratch.before(path) or b"").splitlines()[line - 1 : line]).strip()
            bench.hold(replace(bench.state, cured=(*bench.state.cured, (path, text))))

    def _foreseen(self) -> tuple[Finding, ...]:
        stage = self.bench.stage
        seen = with_source(Observations(machine=stage.machine), lambda: stage.texts, lambda: stage.source)
        return tuple(one for one in report_on(seen).findings if one.severity == "error")

    def _suit_torch(self) -> bool:
        """A torch that cannot run on the GPUs is replaced before anything is made to fit it."""
        machine, is_named = self.bench.machine, bool(self.bench.request.rehearsal.gpus)
        if machine.torch is None and "torch" not in self.bench.stage.source.usage().imports:
            return True
        is_usable = machine.torch is not None and numbers(machine.facts.torch or "9") >= _OLDEST_TORCH
        if is_usable and is_named and machine.facts.torch_backend == "cpu":
            return True  # The user has no GPU here, and this is enough to rehearse.
        unsuited = [
            one.cause
            for one in report_on(Observations(machine=machine)).findings
            if one.severity == "error"
            and catalogue.cause(one.cause).visible_in == "build"
            and not (is_named and is_usable and Trait.OF_THE_HOST in catalogue.cause(one.cause).traits)
        ]
        if is_usable and not unsuited:
            return True
        cause = unsuited[0] if unsuited else "dependency-too-old" if machine.torch else "package-missing"
        for attempt in self._choosing.other_torch(cause):
            if self._start(attempt):
                self._keep(len(self.actions) - 1)
                return True
        return is_usable

    def _all_foreseen(self) -> Iterator[Attempt]:
        """The packages that are missing, and then the safe edits for the faults that no pin cures."""
        for finding in self._foreseen():
            for step in finding.help if finding.cause == "package-missing" else ():
                if isinstance(step.remedy, Install):
                    yield self._installs.attempt(finding.cause, step.remedy, is_vouched=True)
        faults = [one for one in self._foreseen() if not self._choosing.has_a_pin(one)]
        for cause in dict.fromkeys(one.cause for one in faults):
            editing = Editing(self.bench)
            changes = (
                one for finding in faults if finding.cause == cause for one in editing.of_finding(finding)
            )
            if safe := [one for one in dict.fromkeys(changes) if not one.risk and not _is_for_a_build(one)]:
                yield editing.attempt(safe)

    def _foresee(self, trial: Trial) -> Trial:
        """They take one round together."""
        before, first = self.bench.state, len(self.actions)
        try:
            for attempt in self._all_foreseen():
                self._start(attempt)
            after = trial if self.bench.state == before else self._rehearse()
        except _SpentError as error:
            self.bench.hold(before)
            self._drop(first, error.args[0])
            raise
        if move(trial.stop, after.stop) is Move.BACK:
            self.bench.hold(before)
            self._drop(first, _sooner(after))
            return trial
        self._keep(first)
        return after

    def _clear_the_way(self, trial: Trial) -> Trial | None:
        """Cures what did not stop the rehearsal, and would stop the real run."""

        def judge(is_there: Callable[[Trial], bool], _: Attempt, after: Trial) -> Trial | str:
            moved = move(trial.stop, after.stop)
            if moved is Move.BACK or (
                moved is Move.ASIDE and not self.is_clear(after) and self.lacking(trial)
            ):
                return _sooner(after)
            return _STILL_THERE if is_there(after) else after

        if (lacking := self.lacking(trial)) and (
            found := self._first_that_helps(
                elsewhere.attempts(self.bench, lacking),
                partial(judge, lambda after: self.lacking(after) == lacking),
            )
        ):
            return found
        for module in self.extensions.unbuilt(trial):
            is_there = partial(lambda one, after: one in self.extensions.unbuilt(after), module)
            if found := self._first_that_helps(self.extensions.for_module(module), partial(judge, is_there)):
                return found
        for finding in (one for one in trial.report.findings if one.severity == "error" and not one.is_met):
            attempts = chain(
                self._choosing.attempts([finding], None), self.extensions.for_findings([finding])
            )
            if found := self._first_that_helps(attempts, partial(judge, partial(_is_foreseen, finding))):
                return found
        return None

    def _restore_meaning(self, trial: Trial) -> Trial | None:
        """Pins a release under which the code did what it says. A later failure may stem from that."""

        def judge(finding: Finding, _: Attempt, after: Trial) -> Trial | str:
            if move(trial.stop, after.stop) is Move.BACK:
                return _sooner(after)
            return _STILL_THERE if _is_foreseen(finding, after) else after

        for finding in (one for one in trial.report.findings if one.is_silent and one.severity == "error"):
            pins = (step.remedy for step in finding.help if isinstance(step.remedy, Install))
            attempts = (self._installs.attempt(finding.cause, pin) for pin in pins)
            if found := self._first_that_helps(attempts, partial(judge, finding)):
                return found
        return None

    def run(self) -> None:
        try:
            if not self._suit_torch():
                return
            self._save(self.actions)
            self.trial = trial = self._rehearse()
            after: Trial | None = self._foresee(trial) if trial.stop else trial
            while after:
                self.trial = trial = after
                self._save(self.actions)
                self._choosing.ways_on.clear()
                self._choosing.comes_and_goes = False
                cure = self._clear_the_way if self.is_clear(trial) else self._advance
                after = self._restore_meaning(trial) or cure(trial)
        except _SpentError as error:
            self.spent = error.args[0]
