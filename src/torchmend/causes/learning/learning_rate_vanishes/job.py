"""What the runtime saw of the learning rate."""

from torchmend.causes.in_job import Said, Values
from torchmend.model.findings import Help
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    if values["form"] == "fallen":
        message = Text(
            "the learning rate is next to zero by step {step}, and the training goes on", step=values["step"]
        )
        seen = Text(
            "it fell from {peak} to {rate}", peak=f"{values['peak']:.3g}", rate=f"{values['rate']:.3g}"
        )
        by_hand = Help(Text("check the formula that sets it, and whether it counts steps or epochs"))
        return Said(message, [seen], [] if values["scheduler"] else [by_hand], severity="warning")
    message = Text("the learning rate stays at zero, so the steps change nothing")
    seen = Text("it was 0 at each of the first {steps} steps", steps=values["steps"])
    if values["is_unstepped"]:
        idle = Text("the script never calls `step` on its `{scheduler}`", scheduler=values["scheduler"])
        step = Help(Text("call `scheduler.step()` after each `optimizer.step()`"))
        return Said(message, [seen, idle], [step], confidence="likely", severity="warning")
    step = Help(
        Text(
            "check the rate that the optimiser is given, and the scheduler's number of steps, which may be 0"
        )
    )
    return Said(message, [seen], [step], severity="warning")
