"""Chunk sizes and total batches against the number of GPUs."""

from collections import defaultdict
from collections.abc import Iterator

from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, rule
from torchmend.causes.devices.batch_split_mismatch import CAUSE, CHUNKS, UNEVEN
from torchmend.causes.devices.device_index_out_of_range import NO_SUCH_DEVICE
from torchmend.causes.in_source import cards_evidence, count_notes, doubt_notes, placed
from torchmend.causes.tracing import adopt, found_in, locate
from torchmend.knowledge.chunks import cards_for, fitted
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import EditSource
from torchmend.model.source import Chunks, Source, TotalBatch
from torchmend.model.text import Text, shorten

_RESCALE = Help(Text("another total batch changes training, so scale the learning rate with it"))


def _faults(chunks: Chunks, facts: Facts) -> Iterator[Text]:
    count, total = cards_for(chunks, facts), sum(chunks.sizes)
    if count != len(chunks.sizes):
        yield Text(
            "`chunk_sizes` is written for {entries} GPUs, and the run has {count}",
            entries=len(chunks.sizes),
            count=count,
        )
    if chunks.batch not in (None, total):
        yield Text(
            "`chunk_sizes` adds up to {total}, and the batch size is {batch}", total=total, batch=chunks.batch
        )
    if min(chunks.sizes) < 2:
        yield Text("`chunk_sizes` leaves a GPU with fewer than 2 samples")


def _chunk_finding(chunks: Chunks, facts: Facts, faults: list[Text]) -> Finding:
    sizes, count = fitted(chunks, facts), facts.card_count
    evidence = [Evidence(fault, str(chunks.spot.location)) for fault in faults[1:]]
    notes = doubt_notes(chunks.doubt)
    if count and count != len(chunks.sizes):
        evidence.append(cards_evidence(facts, count))
        notes += count_notes(facts)
    if chunks.batch_spot:
        evidence.append(
            Evidence(Text("the batch size is {batch}", batch=chunks.batch), str(chunks.batch_spot.location))
        )
    if 1 in chunks.sizes:
        notes.append(
            Text("with one sample, `squeeze()` drops the batch's axis and batch normalisation can fail")
        )
    only_small = len(faults) == 1 and min(chunks.sizes) == 1
    advice = Text(
        "set `chunk_sizes` to {sizes} and the batch size to {batch}; this prints the edit",
        sizes=shorten(str(list(sizes)), 80),
        batch=sum(sizes),
    )
    return CAUSE.finding(
        faults[0],
        *evidence,
        severity="warning" if chunks.doubt else "error",
        confidence="likely" if only_small or not chunks.batch_spot else "confirmed",
        notes=notes,
        details={"requested": len(chunks.sizes), "limit": cards_for(chunks, facts)},
        help=[Help(advice, EditSource(unsafe=True)), *([] if sum(sizes) == chunks.batch else [_RESCALE])],
    )


@rule("batches")
def chunks_misfit(source: Source, facts: Facts) -> Iterator[Finding]:
    groups: dict[object, list[Chunks]] = defaultdict(list)
    for chunks in source.chunks:
        groups[chunks.sizes, chunks.batch, chunks.devices, chunks.doubt].append(chunks)
    for same in groups.values():
        if faults := list(_faults(same[0], facts)):
            yield placed(_chunk_finding(same[0], facts, faults), [chunks.spot for chunks in same])


@rule("batches", turn=1)
def uneven_batches(source: Source, facts: Facts) -> Iterator[Finding]:
    """A warning, since the user may start fewer processes than there are GPUs."""
    count = facts.card_count or 1
    groups: dict[bool, list[TotalBatch]] = defaultdict(list)
    for batch in source.batches:
        is_uneven = batch.size % count if batch.exact else batch.size < count
        if is_uneven and not source.silences.covers(CAUSE.id, batch.spot.location):
            groups[batch.exact].append(batch)
    for exact, batches in groups.items():
        first = batches[0]
        shared = (
            Text("the program insists on equal shares") if exact else Text("the batch is shared out here")
        )
        found = CAUSE.finding(
            Text("a batch of {size} does not divide among {count} GPUs", size=first.size, count=count),
            *([Evidence(shared, str(first.shared_at))] if first.shared_at else []),
            cards_evidence(facts, count),
            severity="warning",
            confidence="likely" if exact else "possible",
            notes=[Text("this matters when a run uses all the GPUs")],
            help=[
                Help(Text("make the batch size a multiple of {count}, or use fewer GPUs", count=count)),
                _RESCALE,
            ],
        )
        yield placed(found, [batch.spot for batch in batches])


def _batch_split(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    chunks = [one.spot for one in repo.source.chunks]
    in_chunks = hit.sign is CHUNKS or (hit.sign is NO_SUCH_DEVICE and case.under(hit, "scatter", 3))
    spots = (
        chunks if in_chunks else [one.spot for one in repo.source.batches if one.exact and hit.sign is UNEVEN]
    )
    places = {spot.location for spot in spots}
    if found := next((one for one in found_in(repo, lead) if one.location in places), None):
        adopt(lead, found, Clue.STRONG)
        if in_chunks and found.confidence == "confirmed" and case.facts.firm("gpu_count"):
            lead.prove()
    elif in_chunks and not case.facts.gpu_count and locate(repo, lead, spots):
        sizes = next(one.sizes for one in repo.source.chunks if one.spot.location == lead.places[0])
        lead.add(
            Clue.STRONG,
            Text("`chunk_sizes` is written for {count} GPUs", count=len(sizes)),
            str(lead.places[0]),
        )


LOCATE = {CAUSE: _batch_split}
