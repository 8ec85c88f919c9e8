"""Labels that the guard refused."""

from torchmend.causes.data.label_out_of_range import FOR_255
from torchmend.causes.in_job import Gpus, Said, Values, bad_values, tally
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said | None:
    if not (found := bad_values(values, "classes")):
        return None
    message = Text(
        "the model has {classes} classes, numbered from 0, and the labels include {found}",
        classes=values["classes"],
        found=", ".join(found),
    )
    ignored = values.get("ignore_index")
    return Said(
        message,
        [tally(values)],
        [FOR_255] if found == ["255"] else [],
        [] if ignored is None else [Text("the loss ignores only the label {label}", label=ignored)],
        details={"operator": values["operator"], "values": found, "limit": values["classes"]},
    )
