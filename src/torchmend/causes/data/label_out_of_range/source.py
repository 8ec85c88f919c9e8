"""Follows a late error back to a loss that indexes by label."""

from torchmend.causes import symptoms
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, Level
from torchmend.causes.data.label_out_of_range import CAUSE
from torchmend.causes.tracing import called, count
from torchmend.model.log import Hit


def _bad_label(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    calls = repo.trace(case.frames(hit)).calls
    if hit.sign.late and lead.weight > Level.NONE and calls and calls[0].build is None:
        count(
            lead,
            Clue.FAIR if hit.sign in (symptoms.DEVICE_ASSERT, symptoms.ILLEGAL_ACCESS) else Clue.SLIGHT,
            called(calls[0]),
        )


LOCATE = {CAUSE: _bad_label}
