"""What the runtime saw of the order of two epochs."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.epochs_in_same_order import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = Text(
        "`{sampler}` began two epochs with the same samples: {indices}",
        sampler=values["sampler"],
        indices=values["indices"],
    )
    return Said(CAUSE.title, [seen], [CAUSE.fix[values["form"] == "seed"]], severity="warning")
