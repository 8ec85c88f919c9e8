"""A rehearsed job samples from probabilities that are no numbers."""

from torchmend.causes.in_job import Gpus, Said, Values, tally
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    return Said(Text("the probabilities to sample from are NaN, infinite or negative"), [tally(values)])
