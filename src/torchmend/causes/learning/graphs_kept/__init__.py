"""Losses are kept with their graphs."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="graphs-kept",
    title=Text("each step's graph is kept, so memory grows with every step"),
    why=Text(
        "a loss or an output that is added up or stored as a tensor holds its whole graph, with every "
        "activation that `backward` has not freed"
    ),
    seen=(),
    fix=(Help(Text("keep `loss.item()` or `tensor.detach()`, and not the tensor itself")),),
    check=WATCH,
    safety=Safety.SAFE,
    look_alikes=("gpu-out-of-memory",),
    sources=("torch/csrc/autograd/function.h",),
)
