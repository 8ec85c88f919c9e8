"""The model being trained is in eval mode."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="training-in-eval-mode",
    title=Text("the model is trained in eval mode"),
    why=Text(
        "after `eval()`, dropout does nothing and batch norms neither use nor update the statistics of the "
        "batch; `from_pretrained` and most validation loops leave a model so"
    ),
    seen=(),
    fix=(Help(Text("call `model.train()` before the training loop, and again after each validation")),),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("validation-in-training-mode",),
    sources=("torch/nn/modules/module.py",),
)
