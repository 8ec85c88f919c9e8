"""Finds training that runs and learns wrongly, in a job's first steps. docs/learning.md describes it.

Nothing here changes a value, draws a random number or joins a collective. Each check is a module with
listeners for the moments of `window`. It reads values only through `readings`, and reports by `notice`.
"""

from .. import events

STEPS = "TORCHMEND_WATCH_STEPS"
USUAL_STEPS = 20


def watch(steps: int, with_values: bool = True) -> None:
    from . import (
        assignments,
        checkpoints,
        epochs,
        eval_mode,
        half_precision,
        kept_graphs,
        listening,
        loaders,
        losses,
        non_finite,
        origins,
        passes,
        readings,
        replicas,
        scaler,
        schedule,
        stale_gradients,
        untrained,
        validation,
        window,
        workers,
    )

    readings.State.has_values = with_values
    window.open_for(steps)
    for part in (
        passes,
        origins,
        loaders,
        assignments,
        checkpoints,
        losses,
        non_finite,
        scaler,
        schedule,
        stale_gradients,
    ):
        listening.contained(part.install)
    for part in (untrained, half_precision, eval_mode, validation, epochs, workers, replicas, kept_graphs):
        listening.contained(part.install)
    listening.await_dynamo()


def install() -> None:
    """The hook of `torchmend run`."""
    watch(events.number_in(STEPS) or 0)
