"""Reads a repository for `check`, `explain`, `fix` and `rehearse`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from torchmend.causes.source import topics
from torchmend.commands.arguments import PathLike, is_strict, listed
from torchmend.evidence.repo.silences import from_options
from torchmend.evidence.repo.source import source_of
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.walk import walk
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.findings import Report, errors_first
from torchmend.model.machine import Machine
from torchmend.model.source import Source

if TYPE_CHECKING:
    from torchmend.causes.case import Repository


def open_repository(repo: PathLike, ignore: str | Iterable[str] = ()) -> Texts:
    """Lists the files, without those under the paths in `ignore`. Raises InputError for a bad path."""
    return Texts(walk(repo, listed(ignore)))


def read_repository(texts: Texts, silence: str | Iterable[str] = ()) -> Source:
    """`silence` holds values of `--silence`. Raises InputError for a bad one."""
    if not (values := listed(silence)):
        return source_of(texts)
    from torchmend.causes.catalogue import all_causes  # loads every cause

    silences = from_options(values, texts.tree, all_causes())
    source = source_of(texts)
    return replace(source, silences=source.silences | silences)


def judge_source(source: Source, facts: Facts) -> Report:
    """The findings of `check REPO` that come from the source, for these cards and versions."""
    return topics.judge(source, facts, strict=is_strict())


def judge_both(machine: Machine, source: Source) -> Report:
    """A report on the machine, with the source's findings and rows after its own."""
    strict = is_strict()
    report = topics.judge_machine(machine, source, strict=strict)
    own = topics.judge(source, report.facts, strict=strict)
    return replace(
        report,
        findings=errors_first((*report.findings, *own.findings)),
        checked=(*report.checked, *own.checked),
        notes=(*report.notes, *own.notes),
    )


def for_log(repo: PathLike, facts: Facts) -> Repository:
    """The repository as the causes of a log see it."""
    from torchmend.causes.case import Repository
    from torchmend.evidence.repo.frames import Tracer

    texts = open_repository(repo)
    source = read_repository(texts)
    if "gpus" in facts.origins:  # beside a log, one `--gpu` says only which kind the cards are
        facts = replace(facts, origins={**facts.origins, "gpus": Origin(facts.where("gpus"), Trust.PRINTED)})
    if not facts.firm("gpu_count"):
        facts = replace(facts, gpu_count=None)
    return Repository(source, judge_source(source, facts).findings, cache(Tracer(texts, source).trace))
