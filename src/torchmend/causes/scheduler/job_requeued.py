"""The job was stopped and put back in the queue."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.scheduler import _common
from torchmend.model.findings import Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

REQUEUED = Sign(
    Role.STOP,
    r"cancelled at .{0,40}?due to job requeue",
    r"term_requeue_(?:owner|admin): job killed",
    vagueness=1,  # scripts requeue themselves after a failure
)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield from CAUSE.fix
    yield from _common.slurm_record(lead.hit)


CAUSE = Cause(
    id="job-requeued",
    title=Text("the job was stopped and requeued"),
    why=Text(
        "the scheduler requeues a job after preemption or a node's failure, and so can an administrator or "
        "the job itself; the script then starts again from its first line"
    ),
    seen=(
        "slurmstepd: error: *** JOB 7303 ON gpu12 CANCELLED AT 2025-06-11T08:00:04 DUE TO JOB REQUEUE ***",
    ),
    fix=(Help(Text("look in the queue before you submit it again, or two copies will run")), _common.RESUME),
    wrong_fix=_common.NOT_MEMORY,
    check=_common.ASK_SCHEDULER,
    safety=Safety.SAFE,
    look_alikes=("job-preempted", "node-failure"),
    sources=(_common.SLURM_SOURCE, "LSF"),
    signs={REQUEUED: Level.SURE},
    advise=advise,
)
