"""The workers of a DataLoader read the same samples, or draw the same random numbers."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="workers-share-data",
    title=Text("the workers of a DataLoader repeat one another"),
    why=Text(
        "each worker has a copy of the dataset, so each goes through the whole of an `IterableDataset`, and "
        "a generator in it starts from the same state in all; before 1.9, torch does not seed NumPy in them "
        "either"
    ),
    seen=(),
    fix=(
        Help(Text("in `__iter__`, give each worker its own share by `torch.utils.data.get_worker_info()`")),
        Help(
            Text(
                "seed that generator in each worker from `torch.initial_seed() % 2**32`, in a "
                "`worker_init_fn`, or draw the numbers with torch"
            )
        ),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("ranks-share-data",),
    sources=("torch/utils/data/_utils/worker.py",),
)
