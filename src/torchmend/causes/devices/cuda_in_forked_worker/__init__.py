"""CUDA is used in a forked child."""

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

REINITIALIZE = Sign(Role.FAULT, r"cannot re-?initialize cuda in forked subprocess")
FORKS = Sign(
    Role.HINT,
    r"multiprocessing",
    r"num_workers",
    r"dataloader",
    r"fork(?:ed|s|ing|\()",
    r"gunicorn",
    r"celery",
    r"多进程",
    r"子进程",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is REINITIALIZE:
        return
    if case.under(
        hit, r"multiprocessing/(?:process|pool|popen_fork)|_worker_loop|_utils/fetch"
    ) and not case.under(hit, "spawn"):
        lead.add(Clue.FAIR, Text("the error comes from a child process"), hit)
    else:
        lead.add(Clue.FAIR, Text("the run starts child processes"), case.first(FORKS))


CAUSE = Cause(
    id="cuda-in-forked-worker",
    title=Text("CUDA is used in a forked child process"),
    why=Text(
        "a CUDA context does not survive `fork`, which is how Linux starts DataLoader workers and "
        "`multiprocessing` children"
    ),
    seen=(
        "RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, "
        "you must use the 'spawn' start method",
    ),
    fix=(
        Help(Text("keep the dataset on the CPU, and move each batch to the GPU in the training loop")),
        Help(
            Text(
                'if the children need the GPU, call `torch.multiprocessing.set_start_method("spawn")` '
                'first under `if __name__ == "__main__":`'
            )
        ),
    ),
    check=Check(Text("to check, run with `num_workers=0`")),
    safety=Safety.SAFE,
    look_alikes=("driver-unavailable",),
    sources=("torch/cuda/__init__.py", "libcudart"),
    signs={REINITIALIZE: Level.SURE, symptoms.INIT_FAILED: Level.USUAL},
    weigh=weigh,
)
