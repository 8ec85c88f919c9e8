"""Follows an error back to the extension that was called before it."""

from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, Level
from torchmend.causes.data.launch_size_invalid import CAUSE
from torchmend.causes.tracing import NEAR, called, count
from torchmend.model.log import Hit


def _bad_launch(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    calls = repo.trace(case.frames(hit)).calls
    if lead.weight > Level.NONE and calls and calls[0].build and calls[0].steps <= NEAR:
        count(lead, Clue.FAIR if calls[0].steps else Clue.SLIGHT, called(calls[0]))


LOCATE = {CAUSE: _bad_launch}
