"""When the code was written, and so which releases its authors had."""

import datetime
from collections.abc import Iterator

from torchmend.knowledge.history import tables_date
from torchmend.model.needs import CodeDate, Needs
from torchmend.model.plan import Project, Standing
from torchmend.planning import shelf
from torchmend.planning.shelf import Item
from torchmend.planning.used import UsedByName

_AFTER_A_PIN = datetime.timedelta(days=180)  # People pin what they have had for a while.
_LONGEST_AFTER_A_PIN = datetime.timedelta(days=730)  # Later commits are upkeep, or a copy's new history.


def _floors(project: Project, needs: Needs) -> Iterator[tuple[Item, bool]]:
    """The oldest release that each of the project's own requirements admits, and whether it is a pin."""
    asked = [(one.name, one.specifier) for one in needs.declared if one.firmness != "aside"]
    pins = (pin for pin in project.pins_of("torch") if pin.standing >= Standing.PROSE)
    for name, specifier in dict.fromkeys([*asked, *(("torch", str(pin.span)) for pin in pins)]):
        if specifier[:1] in ("=", ">", "~"):
            inside = (one for one in shelf.items(name) if shelf.accepts(specifier, one.version))
            if first := next(inside, None):
                yield first, specifier[0] != ">"


def date_of(project: Project, needs: Needs, used: UsedByName) -> CodeDate | None:
    """None if nothing dates the code. Lower bounds alone say nothing about how late it was written."""
    floors = list(_floors(project, needs))
    earliest = max((item.date for item, _ in floors), default=datetime.date.min)
    pinned = max((item.date for item, is_pin in floors if is_pin), default=None)
    if needs.committed and not (pinned and needs.committed > earliest + _LONGEST_AFTER_A_PIN):
        return CodeDate(needs.committed, "git") if needs.committed >= earliest else CodeDate(earliest, "pins")
    if pinned:
        after = _LONGEST_AFTER_A_PIN if needs.committed else _AFTER_A_PIN
        return CodeDate(min(earliest + after, tables_date()), "pins")
    last_days = [
        inside[-1].date
        for name, one in used.items()
        if (inside := [item for item in shelf.items(name) if one.allows(item.version)])
        and inside[-1] != shelf.items(name)[-1]
    ]
    return CodeDate(max(min(last_days), earliest), "names") if last_days else None
