"""Prediction and target broadcast to a shape that neither has."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="loss-broadcasts",
    title=Text("the loss compares every prediction with every target"),
    why=Text(
        "a column of shape [N, 1] and a row of shape [N] broadcast to [N, N], and the best that a model can "
        "do against all targets at once is to give their mean"
    ),
    seen=(),
    fix=(
        Help(
            Text("give both the same shape, as with `prediction.squeeze(-1)` or `target.view_as(prediction)`")
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("shape-mismatch",),
    sources=("torch/nn/functional.py",),
)
