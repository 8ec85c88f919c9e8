"""Follows the moves and renames that the libraries' history shows."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.installation._lacking_uses.faults import Fault, faults
from torchmend.causes.installation._lacking_uses.successors import Successor, mend_of, successor_of
from torchmend.model.edits import Change, Situation
from torchmend.model.source import Mend
from torchmend.model.text import Text
from torchmend.model.usage import Keywords, Moved


def _what(fault: Fault, successor: Successor | None) -> Text:
    values = {"package": fault.installed.package, "version": fault.installed.version}
    if successor is None:
        return Text("port the code that uses `{api}`, for {package} {version}", api=fault.need, **values)
    if isinstance(successor.edit, Keywords):
        return Text(
            "pass `{names}` to `{api}` by keyword, for {package} {version}",
            names=successor,
            api=fault.need.name,
            **values,
        )
    old = successor.edit.old if isinstance(successor.edit, Moved) else fault.need
    return Text(
        "replace `{api}` with `{instead}`, for {package} {version}", api=old, instead=successor, **values
    )


@rule(turn=4)
def changes(situation: Situation) -> Iterator[Change]:
    found = faults(situation.source, situation.facts)
    for fault in sorted(found, key=lambda one: (one.use.spot.location.path, one.use.spot.start)):
        if fault.need.is_known and not fault.is_too_old:
            successor = successor_of(fault)
            mend = mend_of(fault, successor, situation.source) or Mend(())
            yield Change(
                cause=fault.cause.id,
                location=fault.use.spot.location,
                what=_what(fault, successor),
                splices=mend.splices,
                needs=mend.needs,
                risk=mend.risk,
            )
