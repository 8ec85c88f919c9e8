"""Losses that get probabilities for logits, shapes that broadcast, or no label to learn from."""

import re
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

import torch

from . import graphs, listening, places, readings, window
from .listening import notice
from .origins import Origin
from .passes import Pass
from .readings import Values

_FUNCTIONAL = torch.nn.functional.__file__
_MARK = "torchmend_loss"
_ON_CLASSES = ("cross_entropy_loss", "nll_loss", "nll_loss2d", "nll_loss_nd")
_ON_NUMBERS = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy")
_WANT_LOGITS = ("LogSoftmax", "Softmax", "Sigmoid", "LogSigmoid", "BinaryCrossEntropyWithLogits")
_CALLS = 3  # of one loss, from its first, without a label
heard: List[Callable[[Any, Any, bool], None]] = []  # each gets a loss, its target, and whether it is reduced
_unlabelled: Dict[Tuple[places.Call, ...], int] = {}  # by the place; -1 once it has had a label
_searched: Set[Tuple[places.Call, ...]] = set()  # the places of passes


class _Call:
    """It lies in the loss's node, and counts only if a backward pass goes through that."""

    def __init__(self, is_reduced: bool, shapes: Optional[List[List[int]]]) -> None:
        self.place, self.is_reduced, self.shapes = places.here(), is_reduced, shapes
        self.name = next((one.function for one in self.place.calls if one.path == _FUNCTIONAL), None)
        self.labels: Optional[Tuple[Any, int]] = (
            None  # the count of those that are not ignored, and that value
        )


def _broadcast(prediction: Any, target: Any) -> Optional[List[List[int]]]:
    """The shapes of the two and of their broadcast, if it is larger than each."""
    for frame in places.frames()[:1] if 0 in prediction.stride() and 0 in target.stride() else ():
        given = [frame.f_locals.get(name) for name in ("input", "target")]
        if all(isinstance(one, torch.Tensor) and one.numel() < prediction.numel() for one in given):
            return [list(one.shape) for one in (*given, prediction)]  # type: ignore[union-attr]
    return None


def _after_loss(name: str, loss: Any, *args: Any, **_: Any) -> None:
    if len(args) < 2 or type(loss) is not torch.Tensor:
        return
    prediction, target, is_reduced = args[0], args[1], not loss.dim()
    for listener in heard:
        listening.contained(listener, loss, target, is_reduced)
    if loss.grad_fn is None:
        return
    # Old torch reduces in Python. Without a reduction, pairs of all samples may be meant.
    shapes = _broadcast(prediction, target) if name in _ON_NUMBERS and is_reduced else None
    node: Any = loss.grad_fn
    call = node.metadata[_MARK] = _Call(is_reduced, shapes)
    labels = readings.plain(target) if name in _ON_CLASSES and len(args) > 4 else None
    if labels is not None and not labels.is_floating_point() and _unlabelled.get(call.place.calls, 0) >= 0:
        call.labels = labels.ne(args[4]).sum().view(1), args[4]


def _count_labels(place: places.Place, ignored: int, rows: List[Values]) -> None:
    calls = _unlabelled.get(place.calls, 0)
    _unlabelled[place.calls] = -1 if rows[0][0] or calls < 0 else calls + 1
    if _unlabelled[place.calls] >= _CALLS:
        is_all = min(_unlabelled.values()) > 0
        notice("labels-all-ignored", "all" if is_all else "some", place, calls=_CALLS, ignored=ignored)


def is_unlabelled() -> bool:
    """Whether a loss has had no label yet. The mean of nothing is NaN."""
    return any(calls > 0 for calls in _unlabelled.values())


def _snake(kind: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()


def _report_twice(origin: Origin, call: Optional[_Call], taker: str, is_final: bool) -> None:
    values = {"first": _snake(origin.kind), "second": taker, "module": origin.module}
    place = call.place if call else origin.place
    first_at = str(origin.place) if origin.is_exact else None
    notice("activation-applied-twice", origin.kind, place, is_final, first_at=first_at, **values)


def _look_for_activations(begun: Pass, nodes: List[Any]) -> None:
    for node in nodes:
        kind = graphs.kind(node)
        is_nll = kind.startswith("NllLoss") and getattr(node.metadata.get(_MARK), "is_reduced", False)
        maker = graphs.source(node) if is_nll or kind in _WANT_LOGITS else None
        if maker is not None and graphs.kind(maker) in ("Softmax", "Sigmoid"):
            above = [
                one for one in nodes if _MARK in one.metadata and node in graphs.nodes_below([one], False)
            ]
            call = above[-1].metadata[_MARK] if above else None
            origin = Origin(maker, begun)
            taker = call.name if call and call.name and kind not in ("Softmax", "Sigmoid") else _snake(kind)
            origin.then(partial(_report_twice, origin, call, taker))


def _report_pairs(origin: Origin, shapes: List[List[int]], is_final: bool) -> None:
    notice("loss-broadcasts", "by-hand", origin.place, is_final, shapes=shapes)


def _after_difference(origin: Origin, of_inputs: Any, of_outputs: Any) -> None:
    """A column less a row, or a row less a column."""
    own = next((list(one.shape) for one in of_inputs if one is not None), [])
    whole = list(of_outputs[0].shape)
    if len(whole) == 2 and whole[0] == whole[1] > 2 and own in ([whole[0], 1], [whole[0]]):
        other = [whole[0]] if len(own) == 2 else [whole[0], 1]
        origin.then(partial(_report_pairs, origin, [own, other, whole]))


def _look_for_differences(begun: Pass, nodes: List[Any]) -> None:
    """The mean of a squared or absolute difference from a target. Who adds a dimension wants the pairs."""
    for node in (one for one in nodes if graphs.kind(one) in ("Mean", "Sum")):
        size = graphs.source(node)
        difference = graphs.source(size) if graphs.kind(size) in ("Pow", "Abs", "Mul") else None
        sides = graphs.inputs(difference) if graphs.kind(difference) == "Sub" else []
        if len(sides) == 1 and graphs.kind(sides[0]) not in ("Unsqueeze", "AccumulateGrad"):
            hook = partial(_after_difference, Origin(difference, begun))
            difference.register_hook(partial(listening.quietly, hook))  # type: ignore[union-attr]


def _before_pass(begun: Pass) -> None:
    nodes = [] if begun.is_nested else begun.of_the_loss()
    for call in filter(None, (node.metadata.get(_MARK) for node in nodes)):
        if call.shapes:
            notice("loss-broadcasts", "function", call.place, loss=call.name, shapes=call.shapes)
        if call.labels:
            readings.later(call.labels[:1], partial(_count_labels, call.place, call.labels[1]))
            call.labels = None
    if nodes and begun.place.calls not in _searched:
        _searched.add(begun.place.calls)
        _look_for_activations(begun, nodes)
        _look_for_differences(begun, nodes)


def install() -> None:
    for name in (*_ON_CLASSES, *_ON_NUMBERS):
        listening.hear_native(torch._C._nn, name, window.is_open, after=partial(_after_loss, name))
    name = "binary_cross_entropy_with_logits"
    listening.hear_native(torch, name, window.is_open, after=partial(_after_loss, name))
    window.before_pass.append(_before_pass)
    window.doubts.append(lambda: any(0 < calls < _CALLS for calls in _unlabelled.values()))
