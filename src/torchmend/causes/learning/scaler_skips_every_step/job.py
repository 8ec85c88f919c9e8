"""What the runtime saw of a scaler's steps."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.scaler_skips_every_step import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = Text(
        "it skipped {skipped} steps in a row, and its scale was {scale} at the last",
        skipped=values["skipped"],
        scale=f"{values['scale']:g}",
    )
    return Said(CAUSE.title, [seen])
