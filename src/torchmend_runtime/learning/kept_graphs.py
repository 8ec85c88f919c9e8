"""Graphs that the job keeps from step to step, as by `total += loss`, and how soon they fill the GPU."""

import collections
import gc
import re
import weakref
from typing import Any, Dict, Iterator, List, Optional, Tuple

import torch

from . import graphs, losses, places, window
from .listening import notice
from .passes import Pass

_MARK = "torchmend_alive"
_KEPT = 4  # steps in a row. The script's variables rightly hold the last one, and one more for a log line.
_CONTEXT = 512 << 20  # bytes that are assumed for CUDA itself
_marks: Dict[int, List[Any]] = collections.defaultdict(list)  # by step: weak references
_allocated: List[int] = []  # at the start of each step's first pass, while graphs are kept


class _Mark:
    """It lives as long as the node that holds it."""


class _State:
    kept, judged_step = 0, -1
    most = most_at = 0  # the most that were kept at once, and the step at which that was first so
    is_done = False


def _mark(node: Any) -> None:
    if node is not None and not _State.is_done and len(_marks[window.State.steps]) < 16:
        mark = node.metadata[_MARK] = _Mark()
        _marks[window.State.steps].append(weakref.ref(mark))


def _steps_kept() -> int:
    earlier = range(window.State.steps - 1, -1, -1)
    alive = (any(mark() for mark in _marks.get(step, ())) for step in earlier)
    return next((count for count, is_alive in enumerate(alive) if not is_alive), len(earlier))


def _variables(frame: Any) -> Iterator[Tuple[str, Any]]:
    """With their attributes and entries, as of `self` or a meter."""
    found = [(name, value, 2) for name, value in list(frame.f_locals.items()) if not name.startswith("__")]
    for name, value, depth in found:
        yield name, value
        if depth and len(found) < 2000 and not isinstance(value, (type, type(gc), torch.Tensor)):
            inner = value if isinstance(value, dict) else vars(value) if type(value).__dictoffset__ else {}
            own = name if isinstance(value, dict) else None
            found += [(own or f"{name}.{key}", one, depth - 1) for key, one in list(dict.items(inner))[:64]]


def _keeps(value: Any) -> bool:
    """Whether it holds the graphs of several steps."""
    items = list(value)[-16:] if isinstance(value, (list, collections.deque)) else [value]
    items = [one for item in items for one in (item if type(item) is tuple else [item])]
    nodes = graphs.nodes_below(one.grad_fn for one in items if isinstance(one, torch.Tensor))
    held = {id(node.metadata.get(_MARK)) for node in nodes}
    return sum(any(mark() and id(mark()) in held for mark in marks) for marks in _marks.values()) >= _KEPT - 1


def _keeper() -> Tuple[Optional[str], Any]:
    for frame in places.frames():
        if places.Call(frame.f_code.co_filename, 0, "").is_the_users:
            for name, value in _variables(frame):
                if _keeps(value):
                    return name, value
    return None, None


def _growth(device: Any) -> Dict[str, Any]:
    steps = [after - before for before, after in zip(_allocated, _allocated[1:])]
    if not steps or min(steps) <= 0:
        return {}
    total = torch.cuda.get_device_properties(device).total_memory
    room = max(total - _CONTEXT - torch.cuda.max_memory_allocated(device), 0)
    return {"growth": min(steps), "full_at": window.State.steps + 1 + room // min(steps), "memory": total}


def _report(begun: Pass, device: Any) -> None:
    name, keeper = _keeper()
    if getattr(keeper, "maxlen", None) is None:  # a window of recent losses does not grow
        word = "|".join(map(re.escape, (name or "?").split(".")))
        place = name and begun.place.nearest(
            rf"\b({word})(\[.*\])?(\s*\+=|\.(append|extend|update|add)\(|\s*=.*\b({word})\b|\]\s*=)"
        )
        notice("graphs-kept", "", place or begun.place, keeper=name, steps=_State.kept, **_growth(device))


def _before_pass(begun: Pass) -> None:
    if begun.is_nested or _State.is_done or _State.judged_step == window.State.steps:
        return
    _State.judged_step, _State.kept = window.State.steps, _steps_kept()
    if _State.kept >= _KEPT:
        gc.collect()
        _State.kept = _steps_kept()
    device = next((one.device for one in begun.leaves if one.is_cuda), None)
    if _State.kept < 2 or device is None:
        del _allocated[:]
    else:
        _allocated.append(torch.cuda.memory_allocated(device))
    if _State.kept >= _KEPT:
        _State.is_done = True
        _report(begun, device)
    # Whatever is kept of the loss or of the output holds the last layer's node.
    last = next((node for node in begun.nodes if graphs.leaves(graphs.inputs(node))), None)
    _mark(last)


def _has_doubts() -> bool:
    kept = _steps_kept()
    if kept > _State.most:
        _State.most, _State.most_at = kept, window.State.steps
    return kept >= 2 and _State.most_at == window.State.steps and not _State.is_done


def install() -> None:
    losses.heard.append(lambda loss, *_: _mark(loss.grad_fn))
    window.before_pass.append(_before_pass)
    window.doubts.append(_has_doubts)
