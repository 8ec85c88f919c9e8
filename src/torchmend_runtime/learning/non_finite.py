"""NaN and infinity that stay, and where they came from. One that passes is no fault."""

from functools import partial
from typing import Any, Dict, List, Optional

from . import autopsy, graphs, listening, losses, readings, window
from .models import Models
from .origins import Origin
from .passes import Pass
from .places import Place
from .readings import Values, are_finite

# These can turn a finite gradient into one that is not, though their own result was finite.
_STEEP = (
    "Sqrt",
    "Pow",
    "Log",
    "Div",
    "Acos",
    "Asin",
    "Acosh",
    "Atanh",
    "Atan2",
    "Std",
    "Var",
    "Exp",
    "Reciprocal",
)
_MOST_HOOKS = 32  # on the nodes that are nearest to the loss
_PASSES = 3  # in a row with a loss that is not finite, while the weights are
_hooks: List[Any] = []


class _Source:
    def __init__(self, form: str, origin: Optional[Origin], place: Place, **values: Any) -> None:
        self.form, self.origin, self.place = form, origin, place
        self.values: Dict[str, Any] = {"step": window.State.steps + 1, **values}
        self.seen_in = window.State.passes


class State:
    has_scaler = is_reported = False
    bad_losses = 0  # in a row
    unscaled: List[Any] = []  # the loss that a scaler was given for the next pass  # noqa: RUF012
    source: Optional[_Source] = None  # the first, since all was well


def _emit(source: _Source, is_final: bool, **outcome: Any) -> None:
    origin = source.origin
    found = {"operator": origin.kind, "module": origin.module, "is_exact": origin.is_exact} if origin else {}
    place = origin.place if origin else source.place
    listening.notice("non-finite-values", source.form, place, is_final, **source.values, **found, **outcome)


def report(**outcome: Any) -> None:
    source = State.source
    if source and not State.is_reported:
        State.is_reported = True
        if source.origin:
            source.origin.then(partial(_emit, source, **outcome))
        else:
            _emit(source, True, **outcome)


def _described(tensor: Any) -> Dict[str, Any]:
    if tensor is None:
        return {}
    values = readings.plain(tensor).float()
    return {"dtype": str(tensor.dtype).split(".")[-1], "is_nan": bool(values.ne(values).any())}


def _source_of(begun: Pass, fault: Optional[autopsy.Finding]) -> _Source:
    if fault is None:
        return _Source("loss", None, begun.place)
    if fault.form == "weights":
        values = {"weight": Models().name(fault.tensor), **_described(fault.tensor)}
        return _Source("weights", None, begun.place, **values)
    origin = Origin(fault.node, begun)
    origin.seek()
    return _Source(fault.form, origin, begun.place, **_described(fault.tensor))


def _judge_loss(begun: Pass, number: int, rows: List[Values]) -> None:
    if all(map(are_finite, rows)):
        State.bad_losses = 0
        if State.source and State.source.seen_in < number - _PASSES * (State.source.form == "backward"):
            State.source = None
        return
    State.bad_losses += 1
    if State.is_reported or losses.is_unlabelled():
        return
    fault = autopsy.first_fault(begun) if begun.nodes else None
    is_spoilt = fault is not None and fault.form == "weights"
    if State.source is None or (fault and not is_spoilt and State.source.form in ("loss", "backward")):
        State.source = _source_of(begun, fault)
    if is_spoilt:
        report(has_spoilt=True)
    elif State.bad_losses >= _PASSES:
        report(passes=State.bad_losses)


def _judge_gradient(origin: Origin, rows: List[Values]) -> None:
    if rows[0] and are_finite(rows[0]) and not all(map(are_finite, rows[1:])):
        if State.source is None:
            State.source = _Source("backward", origin, origin.place)
            if not State.has_scaler:  # whose first scales may be too large
                origin.seek()
        State.source.seen_in = window.State.passes


def _after_node(origin: Origin, of_inputs: Any, of_outputs: Any) -> None:
    rows = [readings.total(one) for one in (*of_outputs[:1], *of_inputs)]
    readings.later(rows, partial(_judge_gradient, origin))


def _is_steep(node: Any) -> bool:
    kind = graphs.kind(node)
    if kind == "Div":
        return len(node.next_functions) > 1 and node.next_functions[1][0] is not None
    if kind == "Pow":
        exponent = getattr(node, "_saved_exponent", 0) if type(node).__name__.endswith("0") else 0
        return not (isinstance(exponent, (int, float)) and exponent >= 1)
    return kind in _STEEP


def _before_pass(begun: Pass) -> None:
    if begun.is_nested or not readings.State.has_values:
        return
    totals, State.unscaled = State.unscaled or [readings.total(root) for root in begun.roots], []
    readings.later(totals, partial(_judge_loss, begun, window.State.passes))
    for node in [] if State.is_reported else list(filter(_is_steep, begun.nodes))[:_MOST_HOOKS]:
        _hooks.append(node.register_hook(partial(listening.quietly, _after_node, Origin(node, begun))))


def _after_pass(_: Pass) -> None:
    while _hooks:
        _hooks.pop().remove()


def _has_doubts() -> bool:
    return bool(State.source) and not State.is_reported and (State.bad_losses > 0 or not State.has_scaler)


def install() -> None:
    autopsy.install()
    window.before_pass.append(_before_pass)
    window.after_pass.append(_after_pass)
    window.doubts.append(_has_doubts)
