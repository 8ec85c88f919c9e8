"""A rehearsed job asks for a GPU that it does not have."""

from torchmend.causes.in_job import Gpus, Said, Values, visibility
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    message = Text(
        "the run asks for cuda:{asked}; visible GPUs: {visible}, numbered from 0",
        asked=values["asked"],
        visible=values["visible"],
    )
    return Said(
        message, visibility(values), details={"requested": values["asked"] + 1, "limit": values["visible"]}
    )
