"""What the runtime saw of a clip and a scaler."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.scaled_gradients_clipped import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    limit, scale = values["limit"], values["scale"]
    seen = Text(
        "they are clipped to {limit} and then divided by {scale}, so the true limit is {true}",
        limit=f"{limit:g}",
        scale=f"{scale:g}",
        true=f"{limit / scale:.2g}",
    )
    return Said(CAUSE.title, [seen])
