"""A `GradScaler` finds NaN or infinity in the gradients of every step."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="scaler-skips-every-step",
    title=Text("the gradient scaler skips every step, so nothing is trained"),
    why=Text(
        "a scaler skips each step whose gradients are not finite, and halves its scale; that cures an "
        "overflow of the scale itself, but not a NaN that the model or the loss makes"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "run once without mixed precision, to see whether float16 is at fault; if so, use bfloat16, "
                "or compute the failing part in float32"
            )
        ),
        Help(
            Text(
                "check that `zero_grad()` also runs after a skipped step, and that `scaler.update()` is "
                "free to lower the scale"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("non-finite-values",),
    sources=("torch/amp/grad_scaler.py",),
)
