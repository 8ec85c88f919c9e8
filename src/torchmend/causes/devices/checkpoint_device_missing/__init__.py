"""A checkpoint names a device that this machine lacks."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.devices.device_index_out_of_range import NO_SUCH_DEVICE
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Python
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

ON_MISSING_DEVICE = Sign(Role.FAULT, r"deserialize (?:an |the )?objects? on (?:a )?cuda device")


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NO_SUCH_DEVICE:
        if case.under(hit, r"_cuda_deserialize|default_restore_location"):
            lead.weight = Level.TELLING
            lead.cite(Text("the error comes from `torch.load`"), hit)
    elif hit.near(r"is_available\(\) is false|device_count\(\) is 0"):
        lead.doubt(Level.TELLING)
        lead.notes.append(
            Text("torch sees no GPU at all; if this machine has one, that is the first thing to mend")
        )
    elif case.under(hit, r"map_location=(?!none|cpu|torch\.device\(cpu)"):
        lead.doubt(Level.TELLING)
        lead.message = Text("`map_location` names a device that this machine lacks")
        lead.notes.append(Text("the number comes from the program or its options, not from the checkpoint"))


CAUSE = Cause(
    id="checkpoint-device-missing",
    title=Text("the checkpoint was saved on a device that this machine lacks"),
    why=Text("`torch.load` puts each tensor back on the device that it was saved from"),
    seen=(
        "RuntimeError: Attempting to deserialize object on CUDA device 3 but torch.cuda.device_count() is 2.",
    ),
    fix=(Help(Text('load it with `torch.load(path, map_location="cpu")`, and move the model afterwards')),),
    check=Check(
        Text("to check, count the GPUs that torch sees"),
        Python("-c", "import torch; print(torch.cuda.device_count())"),
    ),
    safety=Safety.SAFE,
    look_alikes=("device-index-out-of-range", "cpu-only-torch", "driver-unavailable"),
    sources=("torch/serialization.py",),
    signs={ON_MISSING_DEVICE: Level.SURE, NO_SUCH_DEVICE: Level.NONE},
    weigh=weigh,
)
