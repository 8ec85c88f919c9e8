"""Finds the first operator whose result was not finite, from the tensors that a graph has saved.

This waits for the GPU many times, so it is only for a loss that is not finite.
"""

import contextlib
import math
import re
import sys
from typing import Any, Dict, NamedTuple, Optional

import torch

from . import graphs, listening, readings, window
from .passes import Pass

_MAY_BE_INFINITE = re.compile("mask|bias|sumexp|^(min|max)$")
# These save their inputs and not their result.
_RECOMPUTED = (
    "Log",
    "Log2",
    "Log10",
    "Log1P",
    "Acos",
    "Asin",
    "Acosh",
    "Atanh",
    "Logit",
    "Div",
    "Pow",
    "Xlogy",
)


class _State:
    has_hooks = False  # To read what those have packed may run a part of the model again.


class Finding(NamedTuple):
    form: str  # `forward`; `input`, if the node was handed such values; or `weights`
    node: Any
    tensor: Any  # the one that is not finite; None for a quotient, of which only the divisor is known


def is_spoilt(tensor: Any) -> bool:
    total = readings.total(tensor)
    if total is None or math.isfinite(total.item()):
        return False
    return not torch.isfinite(readings.plain(tensor).float()).all().item()  # the sum may only have overflowed


def _saved(node: Any) -> Dict[str, Any]:
    found = {}
    for name in (one[len("_saved_") :] for one in dir(node) if one.startswith("_saved_")):
        with contextlib.suppress(RuntimeError):  # an earlier pass has freed it
            found[name] = getattr(node, "_saved_" + name)
    return found


def _result(kind: str, saved: Dict[str, Any]) -> Any:
    for name in ("result", "output"):
        if name in saved:
            return saved[name]
    operands = [saved[name] for name in ("self", "other", "exponent") if name in saved]
    operands = [one if isinstance(one, (int, float)) else readings.plain(one) for one in operands]
    if kind == "Div" and len(operands) == 2 and operands[0] is None:  # only the divisor was needed
        return None if operands[1] is None else torch.as_tensor(operands[1]).float().reciprocal()
    if kind in _RECOMPUTED and operands and all(one is not None for one in operands):
        return getattr(torch, kind.lower())(*operands)
    return None


def first_fault(begun: Pass) -> Optional[Finding]:
    for leaf in reversed(begun.leaves):
        if isinstance(leaf, torch.nn.Parameter) and is_spoilt(leaf):
            return Finding("weights", None, leaf)
    nodes = [] if _State.has_hooks else begun.nodes[::-1]
    numbered = [node for node in nodes if hasattr(node, "_sequence_nr")]
    for node in sorted(numbered, key=lambda one: one._sequence_nr()) or graphs.in_order(nodes):
        saved = _saved(node)
        for name, tensor in saved.items():
            if not (name.startswith(("result", "output")) or _MAY_BE_INFINITE.search(name)) and is_spoilt(
                tensor
            ):
                maker = graphs.maker(tensor.grad_fn, tensor.output_nr)
                is_made = maker in begun.nodes and graphs.kind(maker) != "AccumulateGrad"
                return Finding("forward", maker, tensor) if is_made else Finding("input", node, tensor)
        result = _result(graphs.kind(node), saved)
        if is_spoilt(result):
            return Finding("forward", node, None if graphs.kind(node) == "Div" else result)
    return None


def _note_hooks(*_: Any, **__: Any) -> None:
    _State.has_hooks = True


def install() -> None:
    hooks = getattr(sys.modules.get("torch.autograd.graph"), "saved_tensors_hooks", None)
    if hooks:
        listening.hear(hooks, "__init__", window.is_open, _note_hooks)
