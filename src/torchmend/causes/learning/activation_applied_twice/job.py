"""What the runtime saw in the graph of a loss."""

from torchmend.causes.in_job import Said, Values
from torchmend.model.findings import Help
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    first, second, place = values["first"], values["second"], values["first_at"]
    message = Text("`{second}` gets the result of `{first}`, and not logits", first=first, second=second)
    if place and values["module"]:
        seen = Text(
            "`{first}` is applied at {place}, in `{module}`",
            first=first,
            place=place,
            module=values["module"],
        )
    elif place:
        seen = Text("`{first}` is applied at {place}", first=first, place=place)
    else:
        seen = Text("the graph of the loss has `{first}` right before it", first=first)
    if second == "nll_loss":
        message = Text("`nll_loss` gets the result of `{first}`, and not log-probabilities", first=first)
        step = Help(Text("use `log_softmax` in place of `{first}`", first=first))
        return Said(message, [seen], [step], details={"operator": second}, severity="warning")
    return Said(message, [seen], details={"operator": second}, severity="warning")
