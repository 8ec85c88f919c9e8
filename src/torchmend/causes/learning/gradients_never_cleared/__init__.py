"""Gradients pile up across optimiser steps."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="gradients-never-cleared",
    title=Text("gradients are never cleared, so each step applies the sum of all so far"),
    why=Text(
        "`backward` adds to each parameter's gradient, and `step` does not clear it, so the updates grow "
        "and point ever further into the past"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "call `optimizer.zero_grad()` once for each step: after `step()`, or before the step's "
                "first `backward()`"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/optim/optimizer.py",),
)
