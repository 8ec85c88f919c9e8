"""Compares the weights of the ranks that hold the same model."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import named, noticed_at
from torchmend.causes.learning._ranks import Rank, generations
from torchmend.causes.learning.ranks_out_of_sync import CAUSE
from torchmend.model.findings import Help
from torchmend.model.job import JobEvent
from torchmend.model.text import Text


def _differing(one: Values, other: Values) -> list[str]:
    """The sums are of a few values each, and replicas agree to the last bit."""
    theirs = other["weights"]
    return [name for name, total in one["weights"].items() if theirs.get(name, total) != total]


def _form(first: tuple[Values, Values], last: Values) -> str | None:
    """Parameters that no wrapper holds are replicas only if they began alike."""
    began_alike = first[0]["weights"] == first[1]["weights"]
    if "collectives" in last:
        is_silent = last["collectives"] is not None and last["collectives"] == first[0].get("collectives")
        return "unwrapped" if began_alike and is_silent else None
    if "is_outside" in last:
        return "outside" if began_alike and first[0]["weights"].keys() == last["weights"].keys() else None
    return "bypassed" if last["is_bypassed"] else "wrapped"


def _drift(one: Rank, other: Rank) -> Values | None:
    steps = one.beside(other)
    for at in range(min((len(side["models"]) for step in steps for side in step), default=0)):
        models = [(ours["models"][at], theirs["models"][at]) for ours, theirs in steps]
        last = models[-1][0]
        apart = [
            (step["step"], names)
            for (step, _), pair in zip(steps, models, strict=True)
            if (names := _differing(*pair))
        ]
        is_lasting = len(apart) >= (1 if last.get("is_bypassed") else 2)
        if is_lasting and other.number in (last["ranks"] or ()) and (form := _form(models[0], last)):
            step, names = apart[0]
            found = {"names": names[:3], "count": len(names), "sampled": len(last["weights"])}
            return {"form": form, "step": step, "pair": [one.number, other.number], **found}
    return None


def compared(events: Sequence[JobEvent]) -> Iterator[JobEvent]:
    for ranks in generations(events):
        for one, other in pairwise(ranks):
            if drift := _drift(one, other):
                yield from (noticed_at(rank.trains, CAUSE, **drift) for rank in (one, other) if rank.trains)


def noticed(values: Values) -> Said:
    (one, other), form = values["pair"], values["form"]
    seen = [
        Text(
            "after step {step}, ranks {one} and {other} differ in {count} of {sampled} sampled parameters: "
            "{names}",
            one=one,
            other=other,
            names=named(values),
            **{name: values[name] for name in ("step", "count", "sampled")},
        )
    ]
    if form == "bypassed":
        return Said(CAUSE.title, [*seen, Text("the DDP wrapper was never called")], CAUSE.fix[:1])
    if form == "wrapped":
        return Said(CAUSE.title, seen, severity="warning")
    if form == "outside":
        seen.append(Text("they began alike, and lie outside the DDP wrapper"))
        step = Help(Text("put every trained layer into the one module that is wrapped"))
        return Said(CAUSE.title, seen, [step], confidence="likely", severity="warning")
    seen.append(Text("they began alike, no module is wrapped in DDP, and the ranks exchange nothing"))
    step = Help(Text("wrap the model in `DistributedDataParallel`, and train through the wrapper"))
    return Said(CAUSE.title, seen, [step], confidence="likely", severity="warning")
