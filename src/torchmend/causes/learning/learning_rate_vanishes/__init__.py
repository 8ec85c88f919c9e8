"""A schedule reaches zero in the first steps, or never leaves it."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="learning-rate-vanishes",
    title=Text("the learning rate is next to zero while the training goes on"),
    why=Text(
        "a scheduler counts its own calls, so one that was set up in epochs and is called after each batch "
        "is over within the first epoch, and a warm-up that is never called stays at zero"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "call `scheduler.step()` once for each epoch, or give the scheduler its length in optimiser "
                "steps"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/optim/lr_scheduler.py",),
)
