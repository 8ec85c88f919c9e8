"""`strict=False` loads next to nothing."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="checkpoint-not-loaded",
    title=Text("next to nothing of the checkpoint is loaded, and `strict=False` hides that"),
    why=Text(
        "`load_state_dict` matches entries by their names; a checkpoint of a wrapped or compiled model has "
        "`module.` or `_orig_mod.` before each, and a training checkpoint keeps the weights under a key of "
        "their own"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "make the checkpoint's names match the model's, and look at the missing keys that "
                "`load_state_dict` returns"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("checkpoint-mismatch",),
    sources=("torch/nn/modules/module.py",),
)
