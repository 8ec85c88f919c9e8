"""A rehearsed job calls a loss that CUDA's autocast refuses."""

from torchmend.causes.in_job import Gpus, Said, Values
from torchmend.model.findings import Help
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    step = Text("drop the sigmoid and use `binary_cross_entropy_with_logits`, or `BCEWithLogitsLoss`")
    return Said(Text("CUDA's autocast refuses `binary_cross_entropy`"), help=[Help(step)])
