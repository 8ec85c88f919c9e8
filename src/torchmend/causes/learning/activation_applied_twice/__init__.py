"""Probabilities go into a loss that expects logits."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="activation-applied-twice",
    title=Text("probabilities go into a loss that expects logits"),
    why=Text(
        "`cross_entropy` applies softmax itself, and `binary_cross_entropy_with_logits` sigmoid; applied "
        "twice, they keep the loss from ever getting small and flatten its gradients"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "give the loss the model's raw output, and apply softmax or sigmoid only where "
                "probabilities are shown"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/nn/functional.py",),
)
