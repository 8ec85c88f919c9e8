"""An operator that a virtual GPU refused for the devices of its tensors."""

from torchmend.causes.in_job import Gpus, Said, Values, tensors_in
from torchmend.model.findings import Help
from torchmend.model.text import Text

_WITHOUT_A_DEFAULT = (
    Help(
        Text(
            "remove the call of `torch.set_default_tensor_type` or `torch.set_default_device`, and move the "
            "model and each batch with `.to(device)`"
        )
    ),
    Help(
        Text(
            'or pass `generator=torch.Generator(device="cuda")` to the `DataLoader` or `random_split`, with '
            "`num_workers=0`; `DistributedSampler` takes no generator"
        )
    ),
)


def described(values: Values, gpus: Gpus) -> Said:
    rule, operator, evidence = values["rule"], values["operator"], tensors_in(values)
    devices = list(dict.fromkeys(one["device"] for one in values["tensors"]))
    if rule in ("mixed", "indices"):
        message = Text("`{operator}` got tensors on {devices}", operator=operator, devices=", ".join(devices))
        return Said(message, evidence)
    if rule == "generator":
        message = Text(
            "`{operator}` makes a tensor on {device}, with another device's generator",
            operator=operator,
            device=values["wanted"],
        )
        if values.get("default"):  # the generator is torch's own, and a default put the indices on the GPU
            return Said(message, evidence, _WITHOUT_A_DEFAULT)
        step = Text('make the generator with `torch.Generator(device="{device}")`', device=values["wanted"])
    elif rule == "replicate":
        message = Text("`DataParallel` needs the whole model on its first GPU")
        step = Text("move the model to `device_ids[0]` before its first call")
    elif rule == "nccl":
        message = Text("`{operator}` needs a tensor on a GPU, and got one on the CPU", operator=operator)
        step = Text("move the tensor, or the model, to this rank's GPU first")
    else:
        message = Text(
            "`{operator}` needs a tensor on the CPU, and got one on {device}",
            operator=operator,
            device=devices[0],
        )
        step = (
            Text("keep the dataset's tensors on the CPU, or turn `pin_memory` off")
            if rule == "pin"
            else Text("call `.cpu()` on the tensor first")
        )
    return Said(message, evidence, [Help(step)], details={"operator": operator})
