"""Every rank reads the same batches."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="ranks-share-data",
    title=Text("every rank trains on the same batches, so the other GPUs add nothing"),
    why=Text(
        "DDP and FSDP average the gradients of the ranks, and leave it to the script to give each rank "
        "other data"
    ),
    seen=(),
    fix=(
        Help(Text("give the DataLoader a `DistributedSampler`, and call its `set_epoch` in each epoch")),
        Help(
            Text(
                "where batches are drawn at random or streamed, add the rank to the seed, or give each rank "
                "its own share"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("workers-share-data",),
    sources=("torch/utils/data/distributed.py",),
)
