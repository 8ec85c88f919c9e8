"""Validation leaves dropout on, or changes batch statistics."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="validation-in-training-mode",
    title=Text("the model is validated in training mode"),
    why=Text(
        "`no_grad` does not change a model's mode, so dropout makes the scores noisy and too low, and batch "
        "norms take the validation data into their statistics"
    ),
    seen=(),
    fix=(Help(Text("call `model.eval()` before the validation, and `model.train()` after it")),),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("training-in-eval-mode",),
    sources=("torch/nn/modules/module.py", "torch/nn/functional.py"),
)
