"""The findings that the user has asked not to hear, by a comment or by `--silence`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from torchmend.model.findings import Finding, Location

EVERY_CAUSE = "*"
COMMENT = re.compile(
    r"(?:#|//|/\*|::|(?i:\brem))[ \t]*torchmend[:：][ \t]*ignore(?P<file>-file)?(?![\w-])"
    r"(?:[ \t]*\[(?P<causes>[^\]\n]*)\]?)?"
)


def causes_of(comment: re.Match[str]) -> list[str]:
    return [EVERY_CAUSE] if comment["causes"] is None else re.findall(r"[\w-]+", comment["causes"])


def is_silenced_in(line: str, cause: str) -> bool:
    """For a finding in a running job, of whose source only that line is known."""
    return any({cause, EVERY_CAUSE} & set(causes_of(comment)) for comment in COMMENT.finditer(line))


@dataclass(frozen=True)
class Silences:
    """Pairs of a cause and a place. A place with no line is a file or a folder, and "" is everywhere."""

    pairs: frozenset[tuple[str, Location]] = frozenset()

    def __or__(self, other: Silences) -> Silences:
        return Silences(self.pairs | other.pairs)

    def covers(self, cause: str, location: Location | None) -> bool:
        if not self.pairs:
            return False
        parts = location.path.replace("\\", "/").split("/") if location else []
        places = [location, *(Location("/".join(parts[:count])) for count in range(len(parts) + 1))]
        return any((one, place) in self.pairs for place in places for one in (cause, EVERY_CAUSE))

    def heard(self, finding: Finding) -> Finding | None:
        """`finding` without its silenced places, or None if that leaves none."""
        places = [one for one in (finding.location, *finding.related) if not self.covers(finding.cause, one)]
        if not places:
            return None
        excerpt = finding.excerpt if places[0] == finding.location else None
        return replace(finding, location=places[0], excerpt=excerpt, related=tuple(filter(None, places[1:])))
