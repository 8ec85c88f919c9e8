"""A sampler's epoch never changes."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="epochs-in-same-order",
    title=Text("every epoch has the same batches, although the sampler shuffles"),
    why=Text(
        "a `DistributedSampler` takes its order from its seed and its epoch, which stays 0 until the script "
        "sets it; a seed that is set again in each epoch does the same to any sampler"
    ),
    seen=(),
    fix=(
        Help(Text("call `sampler.set_epoch(epoch)` before each epoch's loop, with a new number each time")),
        Help(Text("set the seed once, before the first epoch, and not inside the loop")),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    sources=("torch/utils/data/distributed.py",),
)
