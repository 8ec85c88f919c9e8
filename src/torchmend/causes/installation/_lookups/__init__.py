"""Python looked for a module, a name or a parameter, and did not find it.

Several causes share these few messages. One judgement tells them apart, and each cause takes the verdict
that is its own. The judgement and its tables load only when a log has such a message.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead, Level
from torchmend.knowledge import libraries
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.model.findings import Details, Evidence, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign

NOT_FOUND = Sign(
    Role.FAULT,
    r"no module named",
    r"cannot import name",
    r"has no attribute",
    r"attributeerror: no \w{1,40}[\w.]{0,60} attribute",
    r"cant get attribute",
    r"got an unexpected keyword argument",
    r"required (?:positional|keyword-only) argument",
    r"positional arguments? but \d",
    r"has model type",
    r"tokenizer class \w{1,60} does not exist",
    r"unknown model \(",
)
UNKNOWN_KEY = Sign(Role.FAULT, r"keyerror:", near=r"configuration_auto\.py")
REFUSED = Sign(Role.FAULT, r"importerror:", r"attributeerror:", near=r"in __getattr__")
RELATIVE = Sign(Role.FAULT, r"attempted relative import")
STATED = Sign(  # A package says itself what it needs.
    Role.FAULT,
    r"library but it was not found in your environment",
    r"requires the following packages that were not found",
    r"missing optional dependency",
    r"no package metadata was found for",
    r"is required for a normal functioning of this module",
    r"importerror: using .{0,80}?requires",
    r"numba needs numpy",
)
WRITTEN = {
    Sign(Role.FAULT, *row.messages, near=row.near or None): row
    for row in libraries.all_changes()
    if row.messages
}
LOOKUPS = (NOT_FOUND, UNKNOWN_KEY, REFUSED)


class Fault(Enum):
    MISSING = auto()
    TOO_NEW = auto()
    TOO_OLD = auto()
    OTHER_TORCH = auto()  # torch, torchvision or torchaudio is too new or too old
    MISSPELT = auto()
    SHADOWED = auto()
    OWN = auto()  # a module of the project is not on the path
    UNBUILT = auto()
    UNKNOWN = auto()  # The tables cannot tell, which is worth saying.


def fault_of(package: str, is_too_new: bool) -> Fault:
    return Fault.OTHER_TORCH if package in FAMILY else Fault.TOO_NEW if is_too_new else Fault.TOO_OLD


class Verdict(NamedTuple):
    fault: Fault
    level: Level
    message: str
    details: Details
    help: Callable[[], Iterable[Help]]  # Only a cause that is reported pays for its advice.
    evidence: Sequence[Evidence] = ()
    notes: Sequence[str] = ()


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
