"""A `GradScaler` that skips every step, and gradients that are clipped while they still carry its scale."""

import sys
from functools import partial
from typing import Any, Dict, List, Optional, Tuple

import torch

from . import listening, non_finite, places, readings, window
from .listening import notice
from .readings import Values

_TOO_SMALL = 100  # times that a limit must lie below the scale; a script may multiply it by the scale itself
# Skipped steps in a row. From its usual start, a scale needs 17 of them to fall below 1.
_FEWEST, _FOR_A_WHOLE_RUN, _MOST = 3, 8, 20


class _State:
    clip: Optional[Tuple[float, places.Place]] = None  # the limit, if this came first after the last pass
    is_unscaled = False
    applied = skipped = 0  # Those skipped are counted since the last one that was applied.
    is_hopeless = False
    last: Tuple[places.Place, Dict[str, Any]] = (places.Place(), {})


def _after_pass(_: Any) -> None:
    _State.clip, _State.is_unscaled = None, False


def _before_scaling(scaler: Any, outputs: Any = None) -> None:
    if scaler.is_enabled() and isinstance(outputs, torch.Tensor):
        non_finite.State.has_scaler, non_finite.State.unscaled = True, [readings.total(outputs)]


def _before_clip(parameters: Any = None, *args: Any, **kwargs: Any) -> None:
    limit = args[0] if args else kwargs.get("max_norm", kwargs.get("clip_value"))
    if not _State.is_unscaled and isinstance(limit, (int, float)):
        _State.clip = limit, places.here()


def _judge_clip(limit: float, place: places.Place, rows: List[Values]) -> None:
    if rows[0] and limit * _TOO_SMALL < rows[0][0]:
        notice("scaled-gradients-clipped", "", place, limit=limit, scale=rows[0][0])


def _before_unscaling(scaler: Any, *_: Any, **__: Any) -> None:
    if scaler.is_enabled():
        if _State.clip:
            readings.later([readings.sample(scaler._scale)], partial(_judge_clip, *_State.clip))
        _State.clip, _State.is_unscaled = None, True


def _report() -> None:
    _State.is_hopeless = True
    notice("scaler-skips-every-step", "", _State.last[0], **_State.last[1])
    non_finite.report(is_skipped=True)


def _judge_step(place: places.Place, rows: List[Values]) -> None:
    if not any(map(any, rows[1:])):
        _State.applied, _State.skipped = _State.applied + 1, 0
    elif rows[0]:
        _State.skipped += 1
        is_fixed = _State.skipped >= _MOST and rows[0][0] == _State.last[1].get("scale")
        _State.last = place, {"skipped": _State.skipped, "scale": rows[0][0]}
        is_beyond_help = rows[0][0] < 1 or non_finite.State.bad_losses >= _State.skipped
        if is_fixed or (_State.skipped >= _FEWEST and is_beyond_help):
            _report()


def _after_step(_: Any, scaler: Any, optimizer: Any, *__: Any, **___: Any) -> None:
    if scaler.is_enabled():
        window.State.passes_in_step = 0
        found = scaler._found_inf_per_device(optimizer).values()
        rows = [readings.sample(one) for one in (scaler._scale, *found)]
        readings.later(rows, partial(_judge_step, places.here()))


def _sum_up(has_ended: bool) -> None:
    if has_ended and not _State.applied and _State.skipped >= _FOR_A_WHOLE_RUN:
        _report()


def is_hopeless() -> bool:
    return _State.is_hopeless


def install() -> None:
    homes = (sys.modules.get("torch.amp"), sys.modules.get("torch.cuda.amp"))
    kind = next((home.GradScaler for home in homes if home and hasattr(home, "GradScaler")), None)
    if kind is None:  # before torch 1.6
        return
    listening.hear(kind, "scale", window.is_open, _before_scaling)
    listening.hear(kind, "unscale_", window.is_open, _before_unscaling)
    listening.hear(kind, "step", window.is_open, _before_unscaling, _after_step)
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        heard = listening.hear(torch.nn.utils.clip_grad, name, window.is_open, _before_clip)
        setattr(torch.nn.utils, name, heard)
    window.after_pass.append(_after_pass)
    window.summing_up.append(_sum_up)
    window.doubts.append(lambda: _State.skipped > 0 and not _State.is_hopeless)
