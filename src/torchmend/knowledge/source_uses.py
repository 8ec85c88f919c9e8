"""Things in a repository's source that exist only in some releases of a package."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from torchmend.knowledge import table
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.model.facts import Certainty, Facts
from torchmend.model.source import Mend, Mention, Spot
from torchmend.model.span import Span, release
from torchmend.model.versions import numbers


class SourceUse(NamedTuple):
    """`looks_in` says what `pattern` is.

    names: dotted Python names, matched after import aliases are resolved. native: a regular expression
    over C++ and CUDA, outside comments. idiom, native-idiom: the name of a finder in
    `evidence.repo.mentions`, whose modules also say what `ports` holds.
    """

    package: str
    api: str
    span: Span
    hard: bool
    instead: str
    back_in: str  # the release that brought a removed name back
    looks_in: str
    pattern: str
    ports: tuple[str, ...]
    certainty: Certainty

    def mention(self, spot: Spot, mend: Mend | None, name: str = "") -> Mention:
        return Mention(
            self.package,
            self.api,
            name or self.api,
            self.span,
            self.back_in,
            self.certainty,
            self.instead,
            spot,
            mend,
        )


@cache
def all_uses() -> tuple[SourceUse, ...]:
    return tuple(
        SourceUse(
            row["package"],
            row["api"],
            Span(below=release(row["removed"])) if row["removed"] else Span(low=release(row["added"])),
            row["lift"] == "port",
            row["instead"],
            row["added"] if row["removed"] else "",
            row["looks_in"],
            row["pattern"],
            tuple(filter(None, row["ports"].split(" ; "))),
            table.certainty(row["certainty"]),
        )
        for row in table.rows("source_uses")
    )


def missing(mentions: Iterable[Mention], facts: Facts) -> Iterator[Mention]:
    """The mentions of what the known releases lack."""
    for mention in mentions:
        version, _ = facts.version_of(mention.package)
        is_supplied = mention.api == "distutils" and "setuptools" in facts.packages
        if version and numbers(version) > (0, 0, 0) and mention.is_gone_from(version) and not is_supplied:
            yield mention


def cause_for(mention: Mention) -> str:
    return "removed-torch-api" if mention.package in FAMILY else "dependency-too-new"
