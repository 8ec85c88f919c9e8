"""Chooses among the changes that `fix` knows, and makes them in the scratch copy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from torchmend.causes.installation import dependency_too_new, removed_torch_api
from torchmend.commands.drafting import Drafting
from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.trial import Trial
from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.model import notebook
from torchmend.model.edits import Change, Edit, Failure, Situation
from torchmend.model.errors import InputError
from torchmend.model.findings import Finding, Location
from torchmend.model.mend import RefusedError, State
from torchmend.model.remedies import EditSource
from torchmend.model.text import Text, some
from torchmend.remedies.portable import portable_fix
from torchmend.remedies.settling import settle
from torchmend.report.words import placed

_NEAR = 3  # lines between the start of a statement and the name in it that is at fault
_MOST_GUESSES = 4
_OF_NAMES = (removed_torch_api.CAUSE.id, dependency_too_new.CAUSE.id)


def _with(state: State, edits: Sequence[Edit]) -> State:
    return replace(state, files={**state.files, **{one.path: one.after or b"" for one in edits}})


class Editing:
    """What can be changed in the source as it stands. `trial` is its last rehearsal, if that failed."""

    def __init__(self, bench: Bench, trial: Trial | None = None) -> None:
        self._bench = bench
        self._stage = stage = bench.stage
        self._places = bench.places(trial)[::-1] if trial else ()
        failure = trial and Failure(trial.said, tuple(place for place, _ in self._places))
        drafting = self._drafting()
        self._situation = drafting.look(stage.source, failure)
        offered = [one for one in drafting.offer(self._situation) if one.splices and self._may_make(one)]
        self.changes = [one for one in offered if not one.is_from_a_run]
        self._guesses = [one for one in offered if one.is_from_a_run]

    def _may_make(self, change: Change) -> bool:
        """No run imports a notebook, so only one that the command starts is edited."""
        path = PurePosixPath(change.location.path)
        is_aside = path.suffix == notebook.SUFFIX and path not in self._stage.texts.tree.started
        return not (is_aside or self._stage.source.silences.covers(change.cause, change.location))

    def _drafting(self) -> Drafting:
        return Drafting(self._stage.texts.tree, self._stage.machine.facts, command=self._bench.command)

    def _like(self, chosen: Sequence[Change]) -> list[Change]:
        """The same fault elsewhere would only cost another round, unless its edit needs a look."""
        kinds = {one.what for one in chosen}
        return [one for one in self.changes if one in chosen or (one.what in kinds and not one.risk)]

    def of_finding(self, finding: Finding) -> list[Change]:
        """Those at its places. A cause that is not about lost names may also have them elsewhere."""
        own = [one for one in self.changes if one.cause == finding.cause]
        places = {finding.location, *finding.related}
        elsewhere = [] if finding.cause in _OF_NAMES else own
        return self._like([one for one in own if one.location in places] or elsewhere)

    def of_failure(self, findings: Sequence[Finding]) -> list[Change]:
        """Those at the innermost line of the traceback that has any, or else those of its cause."""
        causes = {one.cause for one in findings}
        for depth, (place, _) in enumerate(self._places):
            here = [one for one in self.changes if one.location.path == place.path]
            apart = {one: abs((one.location.line or 0) - (place.line or 0)) for one in here}
            near = [
                one
                for one in here
                if apart[one] <= _NEAR and (one.cause in causes or not (depth or apart[one]))
            ]
            if near:
                return self._like([one for one in near if apart[one] == min(map(apart.__getitem__, near))])
        return [one for finding in findings for one in self.of_finding(finding)]

    def guesses(self) -> list[list[Change]]:
        """Each alone, and then all together, since two parts of a statement may fail alike."""
        return [
            *([one] for one in self._guesses[:_MOST_GUESSES]),
            *[self._guesses] * (len(self._guesses) > 1),
        ]

    def made(self, wanted: Callable[[Change], bool], first: Sequence[Change]) -> State:
        """Makes `first`, and then whatever is `wanted` of the changes that come to light."""
        drafting, firsts = self._drafting(), iter([self._situation])

        def offer(situation: Situation) -> list[Change]:
            if situation is self._situation:
                return list(first)
            return [one for one in drafting.offer(situation) if wanted(one) and self._may_make(one)]

        try:
            if any(one.is_from_a_run for one in first):
                drafting.draft.make(first)
            else:
                settle(drafting.draft, lambda: next(firsts, None) or drafting.look(), offer, unsafe=True)
            state = _with(self._bench.state, edits := drafting.draft.edits())
        except InputError as error:
            raise RefusedError(error.message) from error
        paths, builds = {one.path for one in edits}, self._stage.source.builds
        stale = {
            name for one in builds if not paths.isdisjoint((*one.files, one.script)) for name in one.modules
        }
        built = tuple(name for name in state.built if name.rpartition(".")[2] not in stale)
        return replace(state, built=built, is_unsafe=state.is_unsafe or any(one.risk for one in first))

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
            else Text("{first}; further edits: {count}", first=kinds[0], count=len(kinds) - 1)
        )
        places = self.places(changes)

        def carry_out() -> State:
            return self.made(lambda one: one.what in kinds and not one.risk, changes)

        remedy = EditSource(unsafe=any(one.risk for one in changes))
        parts = (self._situation.text(one.location.path)[slice(*one.splices[0][:2])] for one in changes)
        key = (*kinds, *places, *parts, *(one.splices for one in changes if one.is_from_a_run))
        return Attempt(
            changes[0].cause, remedy, placed(what, places), key, carry_out, changes[0].is_from_a_run
        )


def portable(bench: Bench, cause: str, modules: Sequence[str] = ()) -> Iterator[Attempt]:
    """Plain PyTorch in place of those compiled modules, or of all that have a stand-in."""
    found = extensions_in(bench.stage.texts)
    wanted = tuple(one for one in found.modules if not one.source and (not modules or one.name in modules))
    loaded = tuple(one for one in found.loaded if not modules or one.module.name in modules)
    if edits := portable_fix(replace(found, modules=wanted, loaded=loaded)).edits:
        names = list(dict.fromkeys(one.name for one in (*wanted, *(each.module for each in loaded))))
        text = Text("put plain PyTorch in place of the compiled `{names}`", names=some(names, 6))
        key = tuple(one.path for one in edits)
        yield Attempt(cause, EditSource(portable=True), text, key, lambda: _with(bench.state, edits))
