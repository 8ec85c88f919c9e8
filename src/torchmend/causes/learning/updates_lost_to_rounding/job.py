"""What the runtime saw of weights before and after a step."""

from torchmend.causes.in_job import Said, Values
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    message = Text(
        "the updates are too small to change the weights, which are in {dtype}", dtype=values["dtype"]
    )
    seen = Text(
        "of the sampled weights that had a gradient, {share} stayed the same in a step at a learning rate "
        "of {rate}",
        share=f"{values['share']:.0%}",
        rate=f"{values['rate']:.3g}",
    )
    return Said(message, [seen], severity="warning")
