"""One node's link or GPU is far slower than the others'."""

from torchmend.causes.cause import Cause, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="slow-node",
    title=Text("one node is far slower than the others"),
    why=Text(
        "every collective waits for its slowest rank, so a link that has fallen back to a lower speed, or a "
        "GPU that is throttled or shared, slows the whole job"
    ),
    seen=(),
    fix=(Help(Text("leave the node out, as with Slurm's `--exclude`, and tell its administrator")),),
    check=Check(
        Text("to check, run `torchmend cluster` again on the same nodes: a busy moment does not repeat")
    ),
    safety=Safety.SAFE,
    look_alikes=("nccl-network", "hardware-fault"),
    sources=("torch/distributed/distributed_c10d.py",),
)
