"""The scheduler lost one of the job's nodes."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.scheduler import _common
from torchmend.model.findings import Check, Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

LOST = Sign(
    Role.STOP,
    r"cancelled at .{0,40}?due to node .{0,60}?failure",
    r"cancelled due to node failure",
    r"error: node failure on",
    r"uncorrectable memory error at \d",
    r"state[:=] node_fail",
)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield from CAUSE.fix
    yield from _common.slurm_record(lead.hit)


CAUSE = Cause(
    id="node-failure",
    title=Text("a node of the job failed"),
    why=Text(
        "a node crashed, restarted or stopped answering, so the scheduler ended the job; the node that "
        "prints the cancellation need not be the one that failed"
    ),
    seen=(
        "slurmstepd: error: *** STEP 7304.0 ON gpu12 CANCELLED AT 2025-06-11T08:00:04 DUE TO NODE FAILURE, "
        "SEE SLURMCTLD LOG FOR DETAILS ***\nsrun: error: gpu12: tasks 0-7: Killed",
        "srun: error: Node failure on gpu13",
    ),
    fix=(
        Help(
            Text(
                "submit the job again; if one node keeps failing, leave it out with `--exclude` and tell the "
                "administrator"
            )
        ),
        _common.RESUME,
    ),
    wrong_fix=_common.NOT_MEMORY,
    check=Check(Text("to check, list the nodes that are down, with the reasons"), "sinfo --list-reasons"),
    safety=Safety.SAFE,
    look_alikes=("hardware-fault", "nccl-network", "host-out-of-memory"),
    sources=(_common.SLURM_SOURCE, "slurm/src/api/step_launch.c"),
    signs={LOST: Level.SURE},
    advise=advise,
)
