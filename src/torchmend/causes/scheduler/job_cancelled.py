"""A person or a script cancelled the job."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.scheduler import _common
from torchmend.model.findings import Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

CANCELLED = Sign(
    Role.STOP,
    r"cancelled at (?!.{0,40}?due to (?:time|preempt|node|job requeue|task))\d",
    r"term_(?:force_)?(?:owner|admin): job killed",
    near=r"(?:job|step) [\d._+]+(?:on.{1,80}?)?cancelled at|job killed",
    vagueness=2,  # srun cancels a step in the same words when one of its tasks fails
)
# Here Slurm says that a task failed first, so this sign belongs to no cause.
AFTER_A_FAILURE = Sign(Role.STOP, r"cancelled at .{0,40}?due to task failure", vagueness=1)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield from CAUSE.fix
    yield from _common.slurm_record(lead.hit)


CAUSE = Cause(
    id="job-cancelled",
    title=Text("the job was cancelled from outside"),
    why=Text(
        "you, an administrator or a script cancelled it; a launcher also cancels the other tasks when one "
        "fails"
    ),
    seen=(
        "slurmstepd: error: *** JOB 7305 ON gpu12 CANCELLED AT 2025-06-11T08:00:04 ***\n"
        "srun: error: gpu12: task 0: Killed",
    ),
    fix=(
        Help(
            Text(
                "find out who cancelled it, and submit it again; if nobody did, explain the logs of all its "
                "tasks together"
            )
        ),
    ),
    check=_common.ASK_SCHEDULER,
    safety=Safety.SAFE,
    look_alikes=("job-time-limit", "host-out-of-memory"),
    sources=(_common.SLURM_SOURCE, "LSF"),
    signs={CANCELLED: Level.TELLING},
    advise=advise,
)
