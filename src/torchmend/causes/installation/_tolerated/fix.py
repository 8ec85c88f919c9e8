"""Rewrites the statement at which a rehearsal failed."""

import re
from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.installation import dependency_too_new, removed_torch_api
from torchmend.causes.installation._tolerated import of_others, of_torch
from torchmend.causes.installation._tolerated.rewrite import Rewrite
from torchmend.causes.installation._tolerated.statement import Statement
from torchmend.model.edits import Change, Situation
from torchmend.model.findings import Location

REWRITES = (*of_torch.REWRITES, *of_others.REWRITES)


def _guesses(rewrite: Rewrite, error: re.Match[str], place: Location, text: str) -> Iterator[Change]:
    for splice in rewrite.find(Statement(text, place.line or 0), error):
        yield Change(
            cause=(removed_torch_api if rewrite.package == "torch" else dependency_too_new).CAUSE.id,
            location=Location(place.path, text.count("\n", 0, splice.start) + 1),
            what=rewrite.what,
            splices=(splice,),
            needs=rewrite.needs,
            risk=rewrite.risk,
            is_from_a_run=True,
        )


@rule(turn=5)
def changes(situation: Situation) -> Iterator[Change]:
    failure = situation.failure
    for one in REWRITES:
        if failure and (error := re.search(one.error, failure.error)):
            places = failure.places if one.is_far else failure.places[:1]
            found = (list(_guesses(one, error, place, situation.text(place.path))) for place in places)
            yield from next(filter(None, found), ())
