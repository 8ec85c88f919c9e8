"""What the runtime saw of a layer in validation."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.validation_in_training_mode import CAUSE
from torchmend.model.findings import Help
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    layer = values["layer"]
    if values["form"] == "functional":
        message = Text("this dropout stays on in eval mode, since it is not told the mode")
        seen = Text("it dropped values while `{layer}` was in eval mode", layer=layer)
        return Said(message, [seen], [Help(Text("pass `training=self.training` to it"))], severity="warning")
    if values["does"] == "dropout":
        seen = Text("`{layer}` dropped values in a pass that trained nothing", layer=layer)
    else:
        seen = Text("`{layer}` updated its statistics in a pass that trained nothing", layer=layer)
    return Said(CAUSE.title, [seen], confidence="likely", severity="warning")
