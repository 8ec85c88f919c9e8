"""The findings on a job that runs and learns wrongly. A rehearsal and a watched run have the same."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.guard import Guard
from torchmend.causes.in_job import said_finding
from torchmend.model.findings import Finding, errors_first
from torchmend.model.job import TELLING, JobEvent
from torchmend.model.silences import is_silenced_in
from torchmend.model.text import Text


def _noticed(events: Sequence[JobEvent], guard: Guard) -> Iterator[JobEvent]:
    yield from (one for one in events if one.kind == "noticed")
    if any(one.kind in TELLING for one in events):
        for part in catalogue.parts("job"):
            if hasattr(part, "compared"):
                yield from guard.each(part.compared, events) or ()


def findings(events: Sequence[JobEvent], root: str | None, guard: Guard) -> tuple[Finding, ...]:
    """One for each form of each cause. A process's later word on it replaces its earlier one."""
    forms: dict[tuple[str, str], dict[tuple[str, int], JobEvent]] = {}
    for event in _noticed(events, guard):
        forms.setdefault((str(event.values.get("cause")), str(event.values.get("form"))), {})[
            event.process
        ] = event
    found = []
    for (cause, _), latest in forms.items():
        same = sorted(latest.values(), key=lambda one: (one.values.get("is_exact") is False, one.rank or 0))
        word = getattr(catalogue.part_of(cause, "job"), "noticed", None)
        frame = same[0].user_frame
        if (
            word
            and not (frame and is_silenced_in(frame.code, cause))
            and (said := guard.call(word, same[0].values))
        ):
            found.append(replace(said_finding(catalogue.cause(cause), same, said, root), is_silent=True))
    return errors_first(found)


def notes(events: Sequence[JobEvent]) -> Iterator[str]:
    failed = {
        str(one.values.get("check")): one.values.get("error") for one in events if one.kind == "watch-failed"
    }
    for check, error in failed.items():
        yield Text(
            "the check `{check}` failed inside the job, and was left out: {error}", check=check, error=error
        )
