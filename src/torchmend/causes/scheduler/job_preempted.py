"""The scheduler gave the job's nodes to another job."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.scheduler import _common
from torchmend.model.findings import Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

PREEMPTED = Sign(
    Role.STOP,
    r"cancelled at .{0,40}?due to preemption",
    r"state[:=] preempted",
    r"term_preempt: job killed",
    r"preempted in order to admit critical pod",
)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield from CAUSE.fix
    if _common.is_slurm(lead.hit):
        yield Help(
            Text("in Slurm, `--requeue` lets the job start again by itself, where the cluster allows it")
        )
    yield from _common.slurm_record(lead.hit)


CAUSE = Cause(
    id="job-preempted",
    title=Text("the job was preempted by one with a higher priority"),
    why=Text("cheap and low-priority queues lend out nodes, and take them back when their owners need them"),
    seen=("slurmstepd: error: *** JOB 7302 ON gpu12 CANCELLED AT 2025-06-11T08:00:04 DUE TO PREEMPTION ***",),
    fix=(_common.RESUME, Help(Text("submit the job again, or use a queue whose jobs are not preempted"))),
    wrong_fix=_common.NOT_MEMORY,
    check=_common.ASK_SCHEDULER,
    safety=Safety.SAFE,
    look_alikes=("host-out-of-memory", "job-requeued"),
    sources=(_common.SLURM_SOURCE, "LSF", "Kubernetes"),
    signs={PREEMPTED: Level.SURE},
    advise=advise,
)
