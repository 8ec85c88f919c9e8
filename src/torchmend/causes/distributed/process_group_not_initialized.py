"""Distributed code runs with no process group."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_GROUP = Sign(
    Role.FAULT,
    r"default process group (?:is not|has not been) initialized",
    r"syncbatchnorm is only supported within torch\.nn\.parallel\.distributeddataparallel",
)
NO_LAUNCHER = Sign(
    Role.FAULT,
    r"environment variable (?:rank|world_size|master_addr|master_port) expected, but not set",
    r"keyerror: (?:local_rank|rank|world_size)",
    line=r"expected|but not set|environment variable|keyerror: \W?(?:local_rank|rank|world_size)\b",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NO_LAUNCHER:
        lead.message = Text("the script expects a distributed launcher, and was started without one")
        if hit.says("keyerror") and not hit.quoted(r"(?-i:(RANK|WORLD_SIZE))"):
            lead.doubt(Level.NONE)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield CAUSE.fix[0]
    if lead.hit and lead.hit.sign is NO_GROUP:
        yield CAUSE.fix[1]


CAUSE = Cause(
    id="process-group-not-initialized",
    title=Text("distributed code ran with no process group"),
    why=Text(
        "the code uses `SyncBatchNorm`, a `DistributedSampler` or a collective, and was started with plain "
        "`python`"
    ),
    seen=(
        "RuntimeError: Default process group has not been initialized, please make sure to call "
        "init_process_group.",
        "ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable "
        "RANK expected, but not set",
    ),
    fix=(
        Help(
            Text(
                "start it through the project's distributed script, or with `torchrun --nproc_per_node=1`, "
                "even on one GPU"
            )
        ),
        Help(
            Text(
                "or, for one GPU, change `SyncBN` to `BN` in the config, and guard collectives with "
                "`dist.is_initialized()`"
            )
        ),
    ),
    check=Check(Text("to check, print `torch.distributed.is_initialized()` before the failing line")),
    safety=Safety.SAFE,
    look_alikes=("nccl-unavailable",),
    sources=("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py"),
    signs={NO_GROUP: Level.SURE, NO_LAUNCHER: Level.TELLING},
    weigh=weigh,
    advise=advise,
)
