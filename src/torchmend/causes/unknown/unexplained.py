"""The run failed, and no cause fits."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Safety
from torchmend.causes.installation._lookups.share import verdicts
from torchmend.model.findings import UNEXPLAINED, Check, Help
from torchmend.model.log import Event
from torchmend.model.text import Text


def lead_for(case: Case, event: Event | None) -> Lead:
    """Where a library's version may be at fault and the tables cannot tell, this says so."""
    lead = Lead(CAUSE, None, remedy=(*CAUSE.fix, CAUSE.check))
    for hit in (one for one in case.log.hits if event and event in (one, one.traceback)):
        for found in verdicts(case, hit):
            lead.notes, lead.details = [found.message, *found.notes], found.details
            lead.remedy = tuple(found.help())
    return lead


CAUSE = Cause(
    id=UNEXPLAINED,
    title=Text("the run failed, and no known cause fits"),
    why=Text(
        "the failure is in the program's own logic or data, or is of a kind that torchmend does not know"
    ),
    seen=(
        'Traceback (most recent call last):\n  File "train.py", line 12, in <module>\n    '
        "cfg['lr']\nKeyError: 'lr'",
    ),
    fix=(
        Help(
            Text(
                "start from this error, which came first; if the log is only a part, explain the whole "
                "output of every rank"
            )
        ),
    ),
    check=Check(Text("to make a report that others can read, run again with `--format markdown`")),
    safety=Safety.SAFE,
    sources=("traceback",),
)
