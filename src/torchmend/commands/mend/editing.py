"""Chooses among the changes that `fix` knows, and makes them in the scratch copy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torchmend.commands.drafting import Drafting
from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench, Trial
from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.model.edits import Change, Edit, Situation
from torchmend.model.errors import InputError
from torchmend.model.findings import Finding, Location
from torchmend.model.mend import RefusedError, State
from torchmend.model.remedies import EditSource
from torchmend.model.text import Text, some
from torchmend.remedies.portable import portable_fix
from torchmend.remedies.settling import settle
from torchmend.report.words import placed

_NEAR = 3  # lines between the start of a statement and the name in it that is at fault


def _with(state: State, edits: Sequence[Edit]) -> State:
    return replace(state, files={**state.files, **{one.path: one.after or b"" for one in edits}})


class Editing:
    """What can be changed in the source as it stands. `met` are the failures of its last rehearsal."""

    def __init__(self, bench: Bench, met: Sequence[Finding] = ()) -> None:
        self._bench = bench
        self._stage = stage = bench.stage
        drafting = self._drafting()
        self._situation = drafting.look(stage.source, met)
        silences = stage.source.silences
        offered = drafting.offer(self._situation)
        self.changes = [
            one for one in offered if one.splices and not silences.covers(one.cause, one.location)
        ]

    def _drafting(self) -> Drafting:
        return Drafting(self._stage.texts.tree, self._stage.machine.facts, command=self._bench.command)

    def _like(self, chosen: Sequence[Change]) -> list[Change]:
        """The same fault elsewhere would only cost another round. One that needs a look is made where it is."""
        kinds = {one.what for one in chosen}
        return [one for one in self.changes if one in chosen or (one.what in kinds and not one.risk)]

    def of_finding(self, finding: Finding) -> list[Change]:
        own = [one for one in self.changes if one.cause == finding.cause]
        places = {finding.location, *finding.related}
        is_for_fix = any(isinstance(step.remedy, EditSource) for step in finding.help)
        is_of_names = any(one.spot.location in places for one in self._stage.source.mentions)
        return self._like(
            [one for one in own if one.location in places] or (own if is_for_fix and not is_of_names else [])
        )

    def of_failure(self, trial: Trial) -> list[Change]:
        """Those at the innermost line of the traceback that has any, or else those of its cause."""
        frames = [one for one in (trial.event.frames if trial.event else ()) if one.is_user and one.line]
        causes = {one.cause for one in trial.met}
        for depth, frame in enumerate(reversed(frames)):
            here = [one for one in self.changes if one.location.path == self._bench.inside(frame.path)]
            apart = {one: abs((one.location.line or 0) - (frame.line or 0)) for one in here}
            near = [
                one
                for one in here
                if apart[one] <= _NEAR and (one.cause in causes or not (depth or apart[one]))
            ]
            if near:
                return self._like([one for one in near if apart[one] == min(map(apart.__getitem__, near))])
        return self._like([one for one in self.changes if one.is_from_a_run]) or [
            one for finding in trial.met for one in self.of_finding(finding)
        ]

    def made(self, wanted: Callable[[Change], bool], first: Sequence[Change]) -> State:
        """Makes `first`, and then whatever is `wanted` of the changes that come to light."""
        drafting, firsts = self._drafting(), iter([self._situation])

        def offer(situation: Situation) -> list[Change]:
            if situation is self._situation:
                return list(first)
            return [one for one in drafting.offer(situation) if wanted(one)]

        try:
            settle(drafting.draft, lambda: next(firsts, None) or drafting.look(), offer, unsafe=True)
            state = _with(self._bench.state, drafting.draft.edits())
        except InputError as error:
            raise RefusedError(error.message) from error
        return replace(state, is_unsafe=state.is_unsafe or any(one.risk for one in first))

    def places(self, changes: Sequence[Change]) -> list[Location]:
        """In the user's own files."""
        at_first = self._bench.line_at_first
        found = (
            replace(one.location, line=at_first(one.location.path, one.location.line or 0)) for one in changes
        )
        return list(dict.fromkeys(found))

    def attempt(self, changes: Sequence[Change]) -> Attempt:
        kinds = list(dict.fromkeys(one.what for one in changes))
        what = (
            kinds[0]
            if len(kinds) == 1
            else Text("{first}, and {count} more edits", first=kinds[0], count=len(kinds) - 1)
        )
        places = self.places(changes)

        def carry_out() -> State:
            drafting = self._drafting()
            if len(drafting.draft.make(changes)) < len(changes):  # Some overlap, and are worked out again.
                return self.made(lambda one: one.what in kinds and not one.risk, changes)
            try:
                state = _with(self._bench.state, drafting.draft.edits())
            except InputError as error:
                raise RefusedError(error.message) from error
            return replace(state, is_unsafe=state.is_unsafe or any(one.risk for one in changes))

        remedy = EditSource(unsafe=any(one.risk for one in changes))
        return Attempt(changes[0].cause, remedy, placed(what, places), (*kinds, *places), carry_out)


def portable(bench: Bench, cause: str, modules: Sequence[str] = ()) -> Iterator[Attempt]:
    """Plain PyTorch in place of those compiled modules, or of all that have a stand-in."""
    found = extensions_in(bench.stage.texts)
    wanted = tuple(one for one in found.modules if not one.source and (not modules or one.name in modules))
    if edits := portable_fix(replace(found, modules=wanted)).edits:
        names = list(dict.fromkeys(one.name for one in wanted))
        text = Text("put plain PyTorch in place of the compiled `{names}`", names=some(names, 6))
        key = tuple(one.path for one in edits)
        yield Attempt(cause, EditSource(portable=True), text, key, lambda: _with(bench.state, edits))
