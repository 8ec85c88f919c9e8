"""Gives each cause the verdict that is its own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead, Level
from torchmend.causes.installation._lookups.verdict import (
    LOOKUPS,
    RELATIVE,
    STATED,
    WRITTEN,
    Fault,
    Verdict,
    fault_of,
)
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.signs import Sign


def verdicts(case: Case, hit: Hit | None) -> Sequence[Verdict]:
    """What the message means, best first."""
    if hit is None or not (hit.sign in (*LOOKUPS, RELATIVE, STATED) or hit.sign in WRITTEN):
        return ()
    from torchmend.causes.installation._lookups.judge import judged

    return judged(case, hit)


def is_settled(case: Case, hit: Hit) -> bool:
    """Whether this message has a better explanation than a rule that only knows its shape can give."""
    twins = (one for one in case.log.hits if one.location == hit.location)
    return any(found.level >= Level.LIKELY for one in twins for found in verdicts(case, one))


class Share(NamedTuple):
    """One cause's part in the judgement."""

    fault: Fault

    def signs(self, *more: Sign) -> dict[Sign, Level]:
        written = [s for s, row in WRITTEN.items() if fault_of(row.package, bool(row.removed)) is self.fault]
        return dict.fromkeys((*written, *LOOKUPS, *more), Level.NONE)

    def _own(self, case: Case, hit: Hit | None) -> Verdict | None:
        return next((one for one in verdicts(case, hit) if one.fault is self.fault), None)

    def weigh(self, case: Case, hit: Hit, lead: Lead) -> None:
        if found := self._own(case, hit):
            lead.weight, lead.proven = found.level, found.level is Level.SURE
            lead.message, lead.details = found.message, found.details.copy()
            lead.evidence += found.evidence
            lead.notes += found.notes

    def advise(self, case: Case, lead: Lead) -> Iterable[Help]:
        found = self._own(case, lead.hit)
        return found.help() if found else ()
