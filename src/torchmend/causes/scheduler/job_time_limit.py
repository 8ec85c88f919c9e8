"""The job used up the time that it had asked for."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.scheduler import _common
from torchmend.model.findings import Check, Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

EXPIRED = Sign(
    Role.STOP,
    r"cancelled at .{0,40}?due to time limit",
    r"cancelled due to time limit",
    r"has exceeded its time limit and its allocation",
    r"state[:=] timeout(?= \(exit code| reason=)",
    r"pbs: job killed: (?:walltime|cput) ",
    r"term_(?:runlimit|cpulimit|deadline): job killed",
    r"was active (?:on the node )?longer than (?:the )?specified deadline",
)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    yield from CAUSE.fix
    if _common.is_slurm(lead.hit):
        yield Help(
            Text(
                "in Slurm, `--time` sets the limit, and `--signal=USR1@300` gives a script that handles "
                "that signal five minutes to save"
            )
        )
    yield from _common.slurm_record(lead.hit)


CAUSE = Cause(
    id="job-time-limit",
    title=Text("the scheduler ended the job at its time limit"),
    why=Text(
        "a job gets the time that it asks for, or the queue's default; then it is killed, whether it was "
        "training or had hung"
    ),
    seen=(
        "slurmstepd: error: *** JOB 7301 ON gpu12 CANCELLED AT 2025-06-11T08:00:04 DUE TO TIME LIMIT ***\n"
        "srun: error: gpu12: task 0: Killed",
        "=>> PBS: job killed: walltime 86431 exceeded limit 86400",
        "TERM_RUNLIMIT: job killed after reaching LSF run time limit.\nExited with exit code 140.",
    ),
    fix=(
        Help(Text("ask for a longer time limit, or split the training into several jobs")),
        _common.RESUME,
    ),
    wrong_fix=_common.NOT_MEMORY,
    check=Check(
        Text("to check that it had not hung, compare the time of the last step with that of the job's end")
    ),
    safety=Safety.SAFE,
    look_alikes=("host-out-of-memory", "job-cancelled", "collective-mismatch"),
    sources=(_common.SLURM_SOURCE, "openpbs/src/resmom/mom_main.c", "LSF", "Kubernetes"),
    signs={EXPIRED: Level.SURE},
    advise=advise,
)
