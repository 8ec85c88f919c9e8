"""A rehearsed job loads a checkpoint from a GPU that it does not have."""

from torchmend.causes.in_job import Gpus, Said, Values, visibility
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    message = Text(
        "the checkpoint was saved from cuda:{asked}; visible GPUs: {visible}",
        asked=values["asked"],
        visible=values["visible"],
    )
    return Said(
        message, visibility(values), details={"requested": values["asked"] + 1, "limit": values["visible"]}
    )
