"""Indices that the guard refused."""

from torchmend.causes.in_job import Gpus, Said, Values, bad_values, tally
from torchmend.model.findings import Details
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said | None:
    if not (found := bad_values(values, "size")):
        return None
    message = Text(
        "the table has {size} rows, numbered from 0, and the indices include {found}",
        size=values["size"],
        found=", ".join(found),
    )
    details: Details = {"operator": values["operator"], "values": found, "limit": values["size"]}
    return Said(message, [tally(values)], details=details)
