"""Makes findings of the events whose kind is a cause's id."""

from collections.abc import Iterable, Iterator

from torchmend.causes import catalogue
from torchmend.causes.guard import Guard
from torchmend.causes.in_job import Gpus, Said, said_finding
from torchmend.model.findings import Finding
from torchmend.model.job import JobEvent


def described(events: Iterable[JobEvent], gpus: Gpus, root: str | None, guard: Guard) -> Iterator[Finding]:
    """One finding for each kind, the earliest first. Other events are passed over."""
    kinds: dict[str, list[tuple[JobEvent, Said]]] = {}
    for event in events:
        describe = getattr(catalogue.part_of(event.kind, "job"), "described", None)
        if describe and (said := guard.call(describe, event.values, gpus)):
            kinds.setdefault(event.kind, []).append((event, said))
    for kind, same in kinds.items():
        yield said_finding(catalogue.cause(kind), [event for event, _ in same], same[0][1], root)
