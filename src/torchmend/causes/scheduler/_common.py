"""What the causes of this family share."""

from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.text import Text

SLURM_SOURCE = "slurm/src/slurmd/slurmstepd/req.c"
RESUME = Help(
    Text("save checkpoints as the run goes, and make the script resume from the latest one when it starts")
)
ASK_SCHEDULER = Check(Text("to check, read the scheduler's own record of the job"))
NOT_MEMORY = Text("the `Killed` and SIGTERM lines come from the scheduler, so more memory will not help")


def is_slurm(hit: Hit | None) -> bool:
    return bool(hit and hit.near("cancelled at|slurm|srun:|salloc:|state[:=]"))


def slurm_record(hit: Hit | None) -> list[Help]:
    """The command that shows how the job ended, if the log gives its number."""
    job = hit and is_slurm(hit) and hit.quoted(r"\b(?:job|step) (?:allocation )?(\d{1,12})\b")
    command = f"sacct --jobs {job} --format JobID,State%30,Elapsed,Timelimit,MaxRSS,NodeList"
    return [Check(Text("see how Slurm recorded the job's end"), command)] if job else []
