"""Reads a repository through a draft of its edits, and asks the causes what to change next."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from torchmend.causes import catalogue
from torchmend.causes.guard import Guard
from torchmend.commands.arguments import is_strict
from torchmend.commands.diagnosing import report_on
from torchmend.commands.repository import read_repository
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.walk import Tree
from torchmend.model.edits import Change, Situation
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Report
from torchmend.model.observations import Observations
from torchmend.model.source import Source
from torchmend.remedies.draft import Draft


def judged(source: Source, facts: Facts) -> Report:
    return report_on(Observations(given=facts, source=lambda: source))


class Drafting:
    def __init__(
        self, tree: Tree, facts: Facts, silence: Iterable[str] = (), command: Sequence[str] = ()
    ) -> None:
        self._tree, self._facts, self._silence, self._command = tree, facts, silence, command
        self.draft, self.guard = Draft(tree.root), Guard(is_strict())
        self._saved = cache(self._read_saved)

    def _read_saved(self, path: PurePosixPath) -> tuple[str | None, str]:
        """The text, and the file that holds it, which is another for a link."""
        real = Path(os.path.realpath(self._tree.root / path))
        is_inside = real.is_relative_to(self._tree.root)
        return (
            (self._tree.read(path), real.relative_to(self._tree.root).as_posix()) if is_inside else (None, "")
        )

    def _read(self, path: PurePosixPath) -> str | None:
        text, real = self._saved(path)
        return text and (self.draft.text(real) or text)

    def look(self, source: Source | None = None, met: Sequence[Finding] = ()) -> Situation:
        """`source` saves reading a draft that has no edits yet. `met` are the failures of a run."""
        source = source or read_repository(Texts(self._tree, self._read), self._silence, self._command)
        return Situation(
            facts=self._facts,
            source=source,
            findings=judged(source, self._facts).findings,
            met=tuple(met),
            text=lambda path: self._read(PurePosixPath(path)) or "",
        )

    def offer(self, situation: Situation) -> list[Change]:
        return [one for rule in catalogue.rules("fix") for one in self.guard.each(rule.run, situation) or ()]
