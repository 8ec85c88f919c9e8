"""What the runtime saw of stale gradients."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import named
from torchmend.causes.learning.gradients_never_cleared import CAUSE
from torchmend.model.findings import Help
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = Text(
        "at {steps} steps in a row, `backward` added to the gradients that the step before had applied",
        steps=values["steps"],
    )
    if values["form"] == "all":
        return Said(CAUSE.title, [seen])
    message = Text("the gradients of {names} are never cleared, though the others are", names=named(values))
    step = Help(Text("clear them with `optimizer.zero_grad()`, which covers all that the optimiser holds"))
    return Said(message, [seen], [step], severity="warning")
