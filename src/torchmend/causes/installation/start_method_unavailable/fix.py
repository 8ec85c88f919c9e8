"""Puts `spawn` in the place of `fork`."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.installation.start_method_unavailable import CAUSE
from torchmend.causes.installation.start_method_unavailable.source import RISK, forks
from torchmend.model.edits import Change, Situation
from torchmend.model.source import Splice
from torchmend.model.text import Text


@rule()
def changes(situation: Situation) -> Iterator[Change]:
    named = situation.places_of(CAUSE.id)
    for call, method in forks(situation.source) if named else ():
        if call.spot.location in named:
            start, end = method.spot.start, method.spot.end
            literal = situation.text(call.spot.location.path)[start:end]
            yield Change(
                cause=CAUSE.id,
                location=call.spot.location,
                what=Text("start processes by `spawn`"),
                splices=(Splice(start, end, literal.replace(method.string or "", "spawn")),),
                risk=RISK,
            )
