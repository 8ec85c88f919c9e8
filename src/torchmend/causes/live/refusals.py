"""Findings from what a virtual GPU refused. The event's kind is the cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torchmend.causes.live.common import event_finding
from torchmend.model.findings import Confidence, Finding, Help
from torchmend.model.job import JobEvent
from torchmend.model.rehearsal import ALLOWANCE, VirtualCard
from torchmend.model.text import Text, amount

Values = Mapping[str, Any]
Cards = Sequence[VirtualCard]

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


class _Wording(NamedTuple):
    message: str
    evidence: Sequence[str] = ()
    help: Sequence[Help] = ()
    notes: Sequence[str] = ()
    confidence: Confidence = "confirmed"


def _tensors(values: Values) -> list[str]:
    return [
        Text("`{name}` is on {device}, with shape {shape}", **one)
        if one["name"]
        else Text("a tensor is on {device}, with shape {shape}", device=one["device"], shape=one["shape"])
        for one in values["tensors"]
    ]


def _mixed(values: Values, _: Cards) -> _Wording:
    rule, operator, evidence = values["rule"], values["operator"], _tensors(values)
    devices = list(dict.fromkeys(one["device"] for one in values["tensors"]))
    if rule in ("mixed", "indices"):
        message = Text("`{operator}` got tensors on {devices}", operator=operator, devices=", ".join(devices))
        return _Wording(message, evidence)
    if rule == "generator":
        message = Text(
            "`{operator}` makes a tensor on {device}, with another device's generator",
            operator=operator,
            device=values["wanted"],
        )
        if values.get("default"):  # the generator is torch's own, and a default put the indices on the GPU
            return _Wording(message, evidence, _WITHOUT_A_DEFAULT)
        step = Text('make the generator with `torch.Generator(device="{device}")`', device=values["wanted"])
    elif rule == "replicate":
        message = Text("`DataParallel` needs the whole model on its first card")
        step = Text("move the model to `device_ids[0]` before its first call")
    elif rule == "nccl":
        message = Text("`{operator}` needs a tensor on a card, and got one on the CPU", operator=operator)
        step = Text("move the tensor, or the model, to this rank's card first")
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
    return _Wording(message, evidence, [Help(step)])


def _visibility(values: Values) -> list[str]:
    variable = values["variable"]
    return [] if variable is None else [Text("`CUDA_VISIBLE_DEVICES` is `{value}`", value=variable)]


def _ordinal(values: Values, _: Cards) -> _Wording:
    message = Text(
        "the run asks for cuda:{asked}; visible GPUs: {visible}, numbered from 0",
        asked=values["asked"],
        visible=values["visible"],
    )
    return _Wording(message, _visibility(values))


def _checkpoint(values: Values, _: Cards) -> _Wording:
    message = Text(
        "the checkpoint was saved from cuda:{asked}; visible GPUs: {visible}",
        asked=values["asked"],
        visible=values["visible"],
    )
    return _Wording(message, _visibility(values))


def _split(values: Values, _: Cards) -> _Wording:
    if "shapes" in values:
        message = Text(
            "the replicas' outputs differ in more than the batch: {shapes}", shapes=values["shapes"]
        )
        return _Wording(message, help=[Help(Text("pad each replica's output to one fixed size"))])
    sizes = values["sizes"]
    if len(sizes) != values["cards"]:
        message = Text(
            "`chunk_sizes` has {count} entries, for {cards} GPUs", count=len(sizes), cards=values["cards"]
        )
    else:
        message = Text(
            "`chunk_sizes` does not cut a batch of {batch} into whole chunks", batch=values["batch"]
        )
    evidence = Text(
        "the chunks are {sizes}, and the batch has {batch} samples", sizes=sizes, batch=values["batch"]
    )
    step = Text(
        "give `chunk_sizes` one entry for each visible GPU, none below 2, and set the batch size to their sum"
    )
    return _Wording(message, [evidence], [Help(step)])


def _guard(values: Values, _: Cards) -> _Wording:
    message = Text(
        "`{operator}` would launch on {current}, the current card, with tensors on {device}",
        **{name: values[name] for name in ("operator", "current", "device")},
    )
    source = Text("the source of `{module}` launches kernels and selects no device", module=values["module"])
    return _Wording(message, [source, *_tensors(values)[:2]])


def _memory(values: Values, cards: Cards) -> _Wording:
    card = cards[values["card"]]
    message = Text(
        "the tensors do not fit the {memory} of GPU {number}, {gpu}",
        memory=amount(card.memory or 0),
        number=values["card"],
        gpu=card.gpu.name,
    )
    evidence = Text(
        "this line asks for {asked} with {held} in use, and {allowance} is allowed for the CUDA context",
        asked=amount(values["asked"]),
        held=amount(values["held"]),
        allowance=amount(ALLOWANCE),
    )
    notes = (
        [] if values.get("measured_on") else [Text("`--shapes-only` goes on, and measures the whole need")]
    )
    return _Wording(message, [evidence], notes=notes, confidence="likely")


def _attention(values: Values, cards: Cards) -> _Wording:
    gpu = cards[values["card"]].gpu
    message = Text("none of the attention kernels that the script allows runs on your {gpu}", gpu=gpu.name)
    evidence = [
        Text("the GPU is {name}, sm_{arch}", name=gpu.name, arch=gpu.arch),
        Text("the query is {dtype}, with shape {shape}", dtype=values["dtype"], shape=values["shape"]),
    ]
    step = Text("allow the memory-efficient and the plain kernel too, as torch does by default")
    return _Wording(message, evidence, [Help(step)], confidence="likely")


def _autocast(_: Values, __: Cards) -> _Wording:
    step = Text("drop the sigmoid and use `binary_cross_entropy_with_logits`, or `BCEWithLogitsLoss`")
    return _Wording(Text("CUDA's autocast refuses `binary_cross_entropy`"), help=[Help(step)])


def _probabilities(values: Values, _: Cards) -> _Wording:
    evidence = Text(
        "`{operator}` got a tensor of shape {shape}, with {count} of its {total} values out of range",
        **{name: values[name] for name in ("operator", "shape", "count", "total")},
    )
    return _Wording(Text("the probabilities to sample from are NaN, infinite or negative"), [evidence])


_WORDINGS: dict[str, Callable[[Values, Cards], _Wording]] = {
    "tensors-on-different-devices": _mixed,
    "device-index-out-of-range": _ordinal,
    "checkpoint-device-missing": _checkpoint,
    "batch-split-mismatch": _split,
    "missing-device-guard": _guard,
    "gpu-out-of-memory": _memory,
    "unsupported-precision": _attention,
    "dtype-mismatch": _autocast,
    "non-finite-values": _probabilities,
    "cuda-in-forked-worker": lambda _, __: _Wording(Text("CUDA is used in a forked child process")),
}
KINDS = tuple(_WORDINGS)


def refusal_finding(events: Sequence[JobEvent], cards: Cards, root: str) -> Finding:
    """`events` are of one kind in KINDS."""
    said = _WORDINGS[events[0].kind](events[0].values, cards)
    return event_finding(
        events[0].kind,
        events,
        said.message,
        *said.evidence,
        root=root,
        confidence=said.confidence,
        notes=said.notes,
        help=said.help,
    )
