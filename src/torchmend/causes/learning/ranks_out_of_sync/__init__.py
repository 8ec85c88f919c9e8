"""The weights of replicas drift apart."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="ranks-out-of-sync",
    title=Text("the ranks' weights drift apart, so each trains a model of its own"),
    why=Text(
        "DDP averages gradients only after a forward pass through its wrapper, outside `no_sync`, and only "
        "for the parameters that the model had when it was wrapped"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "call the wrapper itself, as in `model(x)`, and not `model.module` or a method of the model "
                "inside it"
            )
        ),
        Help(
            Text(
                "wrap the model after it is complete and on its device, and run the last `backward` of each "
                "step outside `no_sync`"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/nn/parallel/distributed.py",),
)
