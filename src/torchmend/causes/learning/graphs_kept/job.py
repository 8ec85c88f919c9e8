"""What the runtime saw of the graphs of earlier steps."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.graphs_kept import CAUSE
from torchmend.model.text import Text, amount


def noticed(values: Values) -> Said:
    message: str = CAUSE.title
    if values["keeper"]:
        message = Text(
            "`{name}` keeps each step's graph, so memory grows with every step", name=values["keeper"]
        )
    seen = [Text("the graphs of the last {steps} steps were all still alive", steps=values["steps"])]
    if "growth" not in values:
        return Said(message, seen, severity="warning")
    growth, is_small = values["growth"], values["growth"] < 1 << 20
    seen.append(
        Text(
            "the GPU's memory grows by {growth} a step; unless it is released, its {memory} will be full at "
            "about step {step}",
            growth=f"{growth} B" if is_small else amount(growth),
            memory=amount(values["memory"]),
            step=values["full_at"],
        )
    )
    notes = [
        Text("the graphs' nodes also take the machine's own memory, which may run out sooner")
    ] * is_small
    return Said(message, seen, notes=notes, details={"step": values["full_at"]}, severity="warning")
