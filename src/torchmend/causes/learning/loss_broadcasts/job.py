"""What the runtime saw of the shapes in a loss."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.loss_broadcasts import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    prediction, target, whole = values["shapes"]
    seen = Text(
        "a prediction of shape {prediction} and a target of shape {target} broadcast to {whole}",
        prediction=prediction,
        target=target,
        whole=whole,
    )
    if values["form"] == "by-hand":
        return Said(CAUSE.title, [seen], confidence="likely", severity="warning")
    return Said(CAUSE.title, [seen])
