"""What the runtime saw of a call of `load_state_dict`."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.checkpoint_not_loaded import CAUSE
from torchmend.model.findings import Help
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = [
        Text(
            "it filled {taken} of the model's {wanted} entries, from a checkpoint with {offered}",
            taken=values["taken"],
            wanted=values["wanted"],
            offered=values["offered"],
        )
    ]
    if values["unused"]:
        seen.append(
            Text(
                "the model has `{missing}`, and the checkpoint `{unused}`",
                missing=values["missing"],
                unused=values["unused"],
            )
        )
    if prefix := values["extra"]:
        code = f"{{k.replace({prefix!r}, '', 1): v for k, v in state.items()}}"
        return Said(
            CAUSE.title,
            seen,
            [Help(Text("take `{prefix}` off the names first: `{code}`", prefix=prefix, code=code))],
        )
    if prefix := values["lacking"]:
        code = f"{{{prefix!r} + k: v for k, v in state.items()}}"
        return Said(
            CAUSE.title,
            seen,
            [Help(Text("put `{prefix}` before the names first: `{code}`", prefix=prefix, code=code))],
        )
    if key := values["nested"]:
        return Said(
            CAUSE.title,
            seen,
            [Help(Text("the weights lie one level down, so load `{code}`", code=f"checkpoint[{key!r}]"))],
        )
    return Said(CAUSE.title, seen, severity="warning")
