"""A parameter was marked ready twice under DistributedDataParallel."""

from torchmend.causes.cause import Cause, Level, Safety
from torchmend.model.findings import Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

TWICE = Sign(
    Role.FAULT,
    r"expected to mark a variable ready only once",
    r"has been marked as ready twice",
    r"has already been reduced\. gradient computed twice",
)

CAUSE = Cause(
    id="ddp-reused-parameters",
    title=Text("a parameter got its gradient twice in one DDP step"),
    why=Text(
        "re-entrant activation checkpointing runs a backward pass of its own, and a parameter used outside "
        "`forward` is counted as unused first"
    ),
    seen=("RuntimeError: Expected to mark a variable ready only once.",),
    fix=(
        Help(
            Text(
                "pass `use_reentrant=False` to `checkpoint` (torch 1.11 or later), and turn "
                "`find_unused_parameters` off"
            )
        ),
        Help(
            Text(
                "use parameters only inside `forward`; if every step runs the same graph, "
                "`static_graph=True` also works"
            )
        ),
    ),
    check=Help(Text("to get the parameters' names, run again with `TORCH_DISTRIBUTED_DEBUG=DETAIL`")),
    safety=Safety.SAFE,
    look_alikes=("ddp-unused-parameters",),
    sources=("torch/csrc/distributed/c10d/reducer.cpp",),
    signs={TWICE: Level.SURE},
)
