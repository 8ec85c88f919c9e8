"""Programs whose ranks all take the first GPU."""

from collections import defaultdict
from collections.abc import Iterator

from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, rule
from torchmend.causes.distributed.duplicate_gpu_rank import CAUSE
from torchmend.causes.in_source import cards_evidence, doubt_notes, placed
from torchmend.causes.tracing import closeness_of, count, locate
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.log import Hit
from torchmend.model.source import Doubt, Source, Unplaced
from torchmend.model.text import Text

_SET_DEVICE = Help(Text('call `torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))` first in each process'))


def unselected(wrap: Unplaced) -> list[Evidence]:
    found = [Evidence(Text("nothing in this program calls `torch.cuda.set_device`"), wrap.spot.location.path)]
    if wrap.bare:
        found.append(Evidence(Text("every process moves the model to `cuda:0`"), str(wrap.bare.location)))
    return found


@rule("devices")
def shared_card(source: Source, facts: Facts) -> Iterator[Finding]:
    count = facts.card_count
    groups: dict[tuple[bool, Doubt | None], list[Unplaced]] = defaultdict(list)
    with_extension = {stray.spot for stray in source.strays}
    for wrap in source.unplaced if count != 1 else ():
        matters = wrap.uses_current or wrap.spot in with_extension
        if matters and not source.silences.covers(CAUSE.id, wrap.spot.location):
            groups[wrap.bare is not None, wrap.doubt].append(wrap)
    for (bare, doubt), wraps in groups.items():
        elsewhere = Text(
            "a bare `.cuda()` and the collectives on objects use the current GPU, which is `cuda:0` in "
            "every process"
        )
        found = CAUSE.finding(
            Text("every rank puts its model on the first GPU")
            if bare
            else Text("no rank makes its own GPU the current one"),
            *unselected(wraps[0]),
            *([cards_evidence(facts, count)] if count else []),
            severity="error" if bare and count and not doubt else "warning",
            confidence="likely" if bare else "possible",
            notes=[*([] if bare else [elsewhere]), *doubt_notes(doubt)],
            help=[_SET_DEVICE],
        )
        yield placed(found, [wrap.spot for wrap in wraps])


def _shared_card(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    wraps = [one for one in repo.source.unplaced if closeness_of(case, repo, hit, one.spot.location) >= 0]
    if wraps and locate(repo, lead, [one.spot for one in wraps]):
        for evidence in unselected(wraps[0]):
            count(lead, Clue.SLIGHT, evidence)


LOCATE = {CAUSE: _shared_card}
