"""Clipping comes before `unscale_`."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="scaled-gradients-clipped",
    title=Text("the gradients are clipped while they still carry the scaler's factor"),
    why=Text(
        "a `GradScaler` multiplies the gradients by tens of thousands until `unscale_`, so a limit meant "
        "for the true gradients shrinks each of them to almost nothing"
    ),
    seen=(),
    fix=(Help(Text("call `scaler.unscale_(optimizer)` before the clipping, once for each step")),),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/amp/grad_scaler.py",),
)
