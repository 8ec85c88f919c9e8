"""What the runtime saw of the labels of a loss."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.labels_all_ignored import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = Text(
        "in each of its first {calls} batches, every label was {ignored}, the `ignore_index`",
        calls=values["calls"],
        ignored=values["ignored"],
    )
    if values["form"] == "all":
        return Said(CAUSE.title, [seen])
    message = Text("one of the losses has had only labels that it ignores")
    return Said(message, [seen], confidence="likely", severity="warning")
