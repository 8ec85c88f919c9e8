"""Parameters get gradients that no optimiser applies, or an optimiser's parameters get none."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="parameters-not-trained",
    title=Text("a part of the model is never trained"),
    why=Text(
        "an optimiser updates only the tensors that it was given, and only if they have a gradient; a layer "
        "that is replaced later is not among them, and `detach`, `.data` and `.item()` stop the gradient"
    ),
    seen=(),
    fix=(
        Help(Text("make the optimiser after the model is complete, from all of its parameters")),
        Help(Text("keep each tensor in its graph from the model to the loss")),
        Help(Text("if a part is meant to stay as it is, say so with `requires_grad_(False)`")),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("gradient-missing",),
    sources=("torch/optim/optimizer.py", "torch/csrc/autograd/functions/accumulate_grad.h"),
)
