"""A rehearsed job calls an unguarded extension with tensors on another GPU."""

from torchmend.causes.in_job import Gpus, Said, Values, tensors_in
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    message = Text(
        "`{operator}` would launch on {current}, the current GPU, with tensors on {device}",
        **{name: values[name] for name in ("operator", "current", "device")},
    )
    source = Text("the source of `{module}` launches kernels and selects no device", module=values["module"])
    return Said(
        message,
        [source, *tensors_in(values)[:2]],
        details={"extension": values["module"], "operator": values["operator"]},
    )
