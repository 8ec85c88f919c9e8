"""Device numbers and process counts against the GPUs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from torchmend.causes import symptoms
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, rule
from torchmend.causes.devices.device_index_out_of_range import CAUSE, NO_SUCH_DEVICE
from torchmend.causes.in_source import cards_evidence, count_notes, doubt_notes, placed
from torchmend.causes.tracing import closeness_of, found_in, locate
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.log import Hit
from torchmend.model.source import DeviceUse, Doubt, Source
from torchmend.model.text import Text, shorten

_MOVES = re.compile(r"\.(?:cuda|to|set_device|device)\(|DataParallel\(")


class _Limit(NamedTuple):
    cards: int
    said: str
    origin: str  # empty when the file itself sets the limit
    doubt: Doubt | None


def _limit(use: DeviceUse, facts: Facts) -> _Limit | None:
    """The GPUs that a place can count on, if it needs more."""
    count = facts.card_count
    # A file's own CUDA_VISIBLE_DEVICES replaces the user's, which may hide GPUs that the file can have.
    installed = None if facts.visible_devices and facts.firm("visible_devices") else count
    own_doubt = None if use.doubt == "slurm" else use.doubt
    limits = []
    if use.allocated is not None:
        said = Text("the script asks Slurm for no more than {count} GPUs on a node", count=use.allocated)
        limits.append(_Limit(use.allocated, said, "", own_doubt))
    if use.listed is not None:
        listed = ",".join(map(str, use.listed))
        said = Text(
            "the file sets `CUDA_VISIBLE_DEVICES` to {value}, and GPUs are then counted from 0", value=listed
        )
        limits.append(_Limit(len(use.listed), said, "", own_doubt))
    if use.listed is not None or use.kind == "selection":
        count = installed
    if count:
        seen = cards_evidence(facts, count)
        # CUDA stops reading the list at the first GPU that is missing; if that is all, it has a finding.
        left = len(list(takewhile(count.__gt__, use.listed))) if use.listed else count
        limits += [_Limit(left, seen.text, seen.origin, use.doubt)] if left else []
    return next((limit for limit in limits if use.cards > limit.cards), None)


def _headline(use: DeviceUse, cards: int) -> Text:
    if use.kind == "processes":
        return Text(
            "the run is set up for {processes} GPUs, and has {count}",
            processes=use.cards,
            count=cards,
        )
    if use.kind == "selection":
        return Text(
            "`CUDA_VISIBLE_DEVICES` starts with GPU {number}, which does not exist, so it hides every GPU",
            number=use.cards - 1,
        )
    return Text(
        "GPU {number} is asked for, and the last one is GPU {last}", number=use.cards - 1, last=cards - 1
    )


def _advice(use: DeviceUse, cards: int) -> Iterator[Help]:
    if use.kind == "processes":
        yield Help(Text("lower the number to {count}", count=cards))
        yield Help(Text("fewer processes make a smaller total batch, so scale the learning rate with it"))
    elif use.kind == "selection":
        yield Help(Text("delete this setting, and choose the GPUs with `CUDA_VISIBLE_DEVICES` in your shell"))
    else:
        yield Help(Text("use device numbers from 0 to {last}", last=cards - 1))


@rule("devices")
def out_of_range(source: Source, facts: Facts) -> Iterator[Finding]:
    """Places with the same fault make one finding, named after the first."""
    groups: dict[tuple[str, _Limit], list[DeviceUse]] = defaultdict(list)
    for use in source.devices:
        limit = _limit(use, facts)
        if limit and not source.silences.covers(CAUSE.id, use.spot.location):
            groups[use.kind, limit].append(use)
    for (_, limit), uses in groups.items():
        found = CAUSE.finding(
            _headline(uses[0], limit.cards),
            Evidence(limit.said, limit.origin or uses[0].spot.location.path),
            severity="warning" if limit.doubt else "error",
            confidence="possible" if limit.doubt else "likely",
            notes=[*doubt_notes(limit.doubt), *(count_notes(facts) if limit.origin else ())],
            details={"requested": uses[0].cards, "limit": limit.cards},
            help=_advice(uses[0], limit.cards),
        )
        # The run may well use another of the project's settings.
        is_a_setting = not any(use.kind != "number" or _MOVES.search(use.spot.line) for use in uses)
        yield placed(replace(found, yields_to_a_run=is_a_setting), [use.spot for use in uses])


def _no_such_device(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    """A number that is too high fails where it is used. A list that hides every GPU gives other errors."""
    if hit.sign is NO_SUCH_DEVICE and case.under(hit, "chunk_sizes") and repo.source.chunks:
        return
    faulty = {place: one for one in found_in(repo, lead) for place in (one.location, *one.related)}
    uses = [
        (closeness_of(case, repo, hit, use.spot.location), not use.doubt, use.spot)
        for use in repo.source.devices
        if (use.kind == "selection") == (hit.sign is symptoms.NO_GPU)
        and (
            use.spot.location in faulty or (not case.facts.gpu_count and hit.sign is not symptoms.NCCL_USAGE)
        )
    ]
    uses.sort(key=lambda one: (-one[0], not one[1]))
    if not uses or uses[0][0] < 0:
        return
    closeness, _, spot = uses[0]
    # Of several scripts, nothing says which one was run.
    if (closeness or spot.location in faulty) and locate(
        repo, lead, [one[2] for one in uses if one[0] == closeness]
    ):
        if found := faulty.get(spot.location):
            lead.remedy = found.help
        lead.add(
            Clue.FAIR,
            Text("`{code}` needs more than one GPU", code=shorten(spot.line, 70)),
            str(spot.location),
        )


LOCATE = {CAUSE: _no_such_device}
