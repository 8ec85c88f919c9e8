"""A rehearsed job uses a GPU after a fork."""

from torchmend.causes.in_job import Gpus, Said, Values
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    return Said(Text("CUDA is used in a forked child process"))
