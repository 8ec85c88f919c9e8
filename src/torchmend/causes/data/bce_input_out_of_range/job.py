"""Inputs or targets of binary cross-entropy that the guard refused."""

from torchmend.causes.data.bce_input_out_of_range import DIVERGED, SCALE_TARGETS
from torchmend.causes.in_job import Gpus, Said, Values, bad_values, tally
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said | None:
    if not (found := bad_values(values, "argument")):
        return None
    argument = values["argument"]
    message = Text(
        "binary cross-entropy takes values from 0 to 1, and its `{argument}` includes {found}",
        argument=argument,
        found=", ".join(found),
    )
    return Said(
        message,
        [tally(values)],
        [SCALE_TARGETS] if argument == "target" else [],
        [DIVERGED] if "nan" in found and argument == "input" else [],
        details={"operator": values["operator"], "values": found},
    )
