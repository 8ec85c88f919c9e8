"""How fast a job trains, and only such advice as the numbers bear out."""

from collections.abc import Iterator
from statistics import fmean

from torchmend.model.facts import Facts
from torchmend.model.run import Load, Pace, Process, Run
from torchmend.model.text import Text

_ENOUGH_STEPS, _ENOUGH_SECONDS = 10, 0.5  # to advise on
_STARVED, _FED = 0.25, 0.1  # shares of the time spent waiting for data
_SATURATED, _SLACK = 85, 50  # percent of the time in which a kernel runs


def _trainers(run: Run) -> list[Process]:
    """Those of the last training, if a script ran several in turn."""
    timed = [one for one in run.processes if one.data.timed_steps and one.data.timed_seconds]
    last = max(timed, key=lambda one: one.data.stepped_at, default=None)
    return [one for one in timed if last and one.data.stepped_at >= last.data.started_at]


def _load(run: Run) -> Load | None:
    loads = list({one.event.process: one.data for one in run.loads}.values())
    if not loads:
        return None
    percents = [one.percent for one in loads if one.percent is not None]
    fullest = min(loads, key=lambda one: one.total_mib - one.used_mib)
    return fullest._replace(percent=fmean(percents) if percents else None)


def pace_of(run: Run) -> Pace | None:
    if not (trainers := [one.data for one in _trainers(run)]):
        return None
    lead = max(trainers, key=lambda one: one.timed_steps)
    # The rank that waits longest for data holds up the rest.
    fed = [one for one in trainers if one.batches]
    hungry = max(fed, key=lambda one: one.data_seconds / one.timed_seconds, default=None)
    return Pace(
        steps=lead.steps,
        seconds_per_step=lead.timed_seconds / lead.timed_steps,
        median_step=lead.median_step,
        data_share=min(hungry.data_seconds / hungry.timed_seconds, 1) if hungry else None,
        workers=hungry.workers if hungry else None,
        load=_load(run),
        total_steps=run.started[0].data.total_steps if run.started else None,
    )


def duration(seconds: float) -> str:
    if seconds < 1:
        return Text(
            "{number} ms", number=f"{seconds * 1000:.3g}" if seconds < 0.1 else f"{seconds * 1000:.0f}"
        )
    if seconds < 120:
        return Text("{number} s", number=f"{seconds:.3g}")
    if seconds < 2 * 3600:
        return Text("{number} minutes", number=f"{seconds / 60:.0f}")
    if seconds < 48 * 3600:
        return Text("{number} hours", number=f"{seconds / 3600:.1f}")
    return Text("{number} days", number=f"{seconds / 86400:.1f}")


def _figures(pace: Pace) -> Iterator[str]:
    each = duration(pace.seconds_per_step)
    if (
        pace.median_step
        and pace.steps >= 2 * _ENOUGH_STEPS
        and pace.seconds_per_step > 1.25 * pace.median_step
    ):
        yield Text(
            "{steps} steps at {mean} each; the usual step takes {median}, and the rest goes to pauses such "
            "as evaluation, saving or the start of an epoch",
            steps=pace.steps,
            mean=each,
            median=duration(pace.median_step),
        )
    else:
        yield Text("{steps} steps at {mean} each", steps=pace.steps, mean=each)
    if pace.data_share is not None:
        yield Text("{percent}% of the time is spent waiting for data", percent=round(100 * pace.data_share))
    if load := pace.load:
        if load.percent is not None:
            yield Text("the GPUs are busy {percent}% of the time", percent=round(load.percent))
        yield Text(
            "the fullest GPU has {spare} of its {total} MiB to spare",
            spare=load.total_mib - load.used_mib,
            total=load.total_mib,
        )
    if pace.total_steps and pace.projected_seconds:
        yield Text(
            "at this pace {total} steps take {whole}, of which {left} remain",
            total=pace.total_steps,
            whole=duration(pace.projected_seconds),
            left=duration(max(pace.total_steps - pace.steps, 0) * pace.seconds_per_step),
        )


def _feeding(pace: Pace, share: float, trainers: list[Process]) -> str:
    host = trainers[0].event.host
    cores = max((trainers[0].data.cores or 1) // sum(one.event.host == host for one in trainers), 1)
    gain = f"{1 / max(1 - share, 0.01):.1f}"
    if pace.workers is not None and pace.workers < cores:
        return Text(
            "raise the DataLoader's `num_workers` from {workers} toward {cores}, the cores that each rank "
            "has; with no waiting the run would be at most {gain} times as fast",
            workers=pace.workers,
            cores=cores,
            gain=gain,
        )
    return Text(
        "more workers would find no free core, so make samples cheaper to load: decode or resize them once, "
        "or move them to a local disk; with no waiting the run would be at most {gain} times as fast",
        gain=gain,
    )


def _advice(pace: Pace, trainers: list[Process], facts: Facts) -> Iterator[str]:
    load, share = pace.load, pace.data_share
    percent = load.percent if load else None
    if facts.gpus and not any(one.data.cuda for one in trainers):
        yield Text("this machine has a GPU, and the job has not started CUDA, so it trains on the CPU")
    if percent is not None and percent >= _SATURATED:  # any wait for data then overlaps the GPU's work
        yield Text(
            "the GPU sets the pace, so more workers will not help; what can is fewer steps, mixed precision "
            "or more GPUs"
        )
    elif share is not None and share >= _STARVED:
        yield _feeding(pace, share, trainers)
    elif load and percent is not None and percent < _SLACK and share is not None and share < _FED:
        yield Text(
            "the GPU is mostly idle, and not for want of data: look for work on the CPU, and for `.item()` "
            "or `.cpu()`, in each step"
        )
        if load.used_mib < load.total_mib / 2:
            yield Text("the GPU has room for a batch twice as large, which changes results unless retuned")


def pace_notes(pace: Pace, run: Run, facts: Facts) -> list[str]:
    is_enough = pace.steps >= _ENOUGH_STEPS and pace.steps * pace.seconds_per_step >= _ENOUGH_SECONDS
    return [*_figures(pace), *(_advice(pace, _trainers(run), facts) if is_enough else ())]
