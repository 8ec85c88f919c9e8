"""Updates are too small for weights of 16 bits."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="updates-lost-to-rounding",
    title=Text("the updates are too small to change weights in half precision"),
    why=Text(
        "bfloat16 keeps 8 significant bits and float16 keeps 11, so an update below about 0.2% or 0.03% of "
        "a weight is rounded away, however often it is made"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "keep the trained weights in float32, and get the speed from `torch.autocast`, or "
                "`bf16=True` in a Trainer"
            )
        ),
        Help(
            Text("if they do not fit that way, use an optimiser with Kahan summation or stochastic rounding")
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("c10/util/BFloat16.h",),
)
