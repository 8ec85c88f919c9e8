"""What the runtime saw of parameters, their gradients and the optimisers."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import named
from torchmend.causes.learning.parameters_not_trained import CAUSE
from torchmend.model.findings import Help
from torchmend.model.text import Text

_WAYS = {"data": ".data", "__float__": "float()"}
_REMAKE = Help(
    Text("make the optimiser after the last line that replaces, copies or wraps the model or a layer of it")
)


def _cut(values: Values) -> Said:
    way = _WAYS.get(values["way"], f".{values['way']}()")
    message = Text("`{way}` cuts the graph, so no gradient reaches {names}", way=way, names=named(values))
    seen = Text(
        "the optimiser holds {held} parameters, and {count} of them had no gradient in {steps} steps",
        held=values["held"],
        count=values["count"],
        steps=values["steps"],
    )
    step = Help(
        Text("go on with the tensor itself, without `{way}`; use that only for what is logged", way=way)
    )
    if values["is_all"]:
        note = Text("`requires_grad=True` on the cut tensor only hides the error")
        return Said(message, [seen], [step], [note], "likely")
    return Said(message, [seen], [step, CAUSE.fix[2]], confidence="likely", severity="warning")


def noticed(values: Values) -> Said:
    form = values["form"]
    if form == "cut":
        return _cut(values)
    empty = Text("the optimiser had no gradient to apply in {steps} steps", steps=values["steps"])
    if form == "cleared":
        message = Text("the gradients are cleared between `backward` and `step`, so nothing is trained")
        return Said(
            message, [empty], [Help(Text("move `zero_grad()` before `backward()`, or after `step()`"))]
        )
    if form == "none":
        step = Help(
            Text(
                "compute the loss from the model's output with torch's own operators, outside `no_grad`, "
                "and do not wrap it in a new tensor"
            )
        )
        return Said(
            Text("no gradient reaches {names}, so nothing is trained", names=named(values)), [empty], [step]
        )
    unapplied = Text(
        "no optimiser holds them, and they did not change in {steps} steps", steps=values["steps"]
    )
    if form == "frozen":
        message = Text("the optimiser holds only frozen parameters, so nothing is trained")
        step = Help(Text("give it the parameters that are to learn, and leave `requires_grad` on for those"))
        return Said(
            message, [empty, Text("the gradients go to {names}", names=named(values)), unapplied], [step]
        )
    if form == "others":
        message = Text("the optimiser holds other parameters than the model uses, so nothing is trained")
        return Said(
            message, [empty, Text("the gradients go to {names}", names=named(values)), unapplied], [_REMAKE]
        )
    message = Text("the gradients of {names} are never applied", names=named(values))
    if form == "replaced":
        stale = Text("the optimiser still holds parameters that no module has any more")
        return Said(message, [unapplied, stale], [_REMAKE])
    step = Help(
        Text(
            "give them to the optimiser too; a layer in a plain list needs `nn.ModuleList` to be among "
            "`parameters()`"
        )
    )
    return Said(message, [unapplied], [step, CAUSE.fix[2]], confidence="likely", severity="warning")
