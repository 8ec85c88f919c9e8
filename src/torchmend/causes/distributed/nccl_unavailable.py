"""This torch has no NCCL."""

from torchmend.causes.cause import Cause, Level, Safety, Trait
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_NCCL = Sign(
    Role.FAULT,
    r"distributed package doesnt have nccl built in",
    r"nccl (?:backend )?is not available",
    r"torch\._c has no attribute _nccl",
)

CAUSE = Cause(
    id="nccl-unavailable",
    title=Text("the code asks for NCCL, and this torch has none"),
    why=Text("NCCL exists only on Linux, so builds for Windows and macOS lack it, and so do CPU builds"),
    seen=("RuntimeError: Distributed package doesn't have NCCL built in",),
    fix=(
        Help(
            Text(
                'pass `backend="gloo"` to `init_process_group`; for speed on several GPUs, use a CUDA '
                "build on Linux or in WSL"
            )
        ),
    ),
    wrong_fix=Text("installing NCCL separately does not add it to torch"),
    check=Check(
        Text("to check, ask torch"),
        Python("-c", "import torch.distributed as d; print(d.is_nccl_available(), d.is_gloo_available())"),
    ),
    safety=Safety.SAFE,
    traits=Trait.OF_THE_HOST,
    look_alikes=("cpu-only-torch",),
    explains=("process-group-not-initialized", "rendezvous-unreachable"),
    sources=("torch/distributed/distributed_c10d.py",),
    signs={NO_NCCL: Level.SURE},
)
