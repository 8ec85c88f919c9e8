"""What the runtime saw of the modes of a model."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import named
from torchmend.causes.learning.training_in_eval_mode import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    message: str = CAUSE.title
    if values["form"] == "again":
        message = Text(
            "the model stays in eval mode from step {step} on, and is trained so", step=values["step"]
        )
    seen = [Text("these layers were in eval mode at the optimiser's steps: {names}", names=named(values))]
    if values["is_at_eval"] and values["stepped_at"]:
        seen.append(
            Text("no `train()` comes between this line and the step at {place}", place=values["stepped_at"])
        )
    return Said(message, seen, severity="warning")
