"""Hands what a command has gathered to the diagnosis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from torchmend.commands.arguments import PathLike, is_strict
from torchmend.diagnosis import diagnose
from torchmend.model.errors import InputError
from torchmend.model.observations import Observations

if TYPE_CHECKING:
    from torchmend.evidence.repo.texts import Texts
    from torchmend.model.findings import Frame, Report
    from torchmend.model.log import Log
    from torchmend.model.plan import Project
    from torchmend.model.source import Source, Trace


def _read(text: str, name: str) -> Log | None:
    from torchmend.causes import catalogue
    from torchmend.evidence.logs import reader, sources

    try:
        return reader.read([sources.from_text(text, name)], catalogue.all_signs(), lambda _: None)
    except InputError:
        return None


def with_repository(
    seen: Observations,
    repo: PathLike | None,
    ignore: str | Iterable[str] = (),
    silence: str | Iterable[str] = (),
    command: Sequence[str] = (),
) -> Observations:
    """Each view of the repository is read when it is first asked for, and only once."""
    if repo is None:
        return seen
    from torchmend.commands.repository import open_repository, read_repository

    texts = cache(lambda: open_repository(repo, ignore))
    return with_source(seen, texts, cache(lambda: read_repository(texts(), silence, command)))


def with_source(seen: Observations, texts: Callable[[], Texts], source: Callable[[], Source]) -> Observations:
    @cache
    def tracer() -> Callable[[tuple[Frame, ...]], Trace]:
        from torchmend.evidence.repo.frames import Tracer

        return cache(Tracer(texts(), source()).trace)

    @cache
    def project() -> Project:
        from torchmend.evidence.repo.project import read_project

        return read_project(texts().tree.root, source().ignored)

    return replace(seen, source=source, trace=lambda frames: tracer()(frames), project=project)


def report_on(seen: Observations) -> Report:
    return diagnose(replace(seen, read=_read), strict=is_strict())
