"""What a rank trains on, and its weights, at each step. torchmend compares them, so no rank waits."""

import sys
import zlib
from functools import partial
from typing import Any, Dict, List, Optional

import torch

from .. import alive, events
from . import loaders, losses, models, readings, window
from .passes import Pass
from .readings import Values

_MOST_WRAPPERS = 4
_seen: Dict[str, List[Values]] = {"batch": [], "target": []}  # since the last step's first pass


class _State:
    reported_step = -1


def world() -> int:
    distributed: Any = torch.distributed
    return (
        int(distributed.get_world_size())
        if distributed.is_available() and distributed.is_initialized()
        else 1
    )


def _keep(what: str, rows: List[Values]) -> None:
    _seen[what] = rows


def _on_batch(_: loaders.Epoch, batch: Any) -> None:
    if window.is_open() and world() > 1:
        rows = [readings.sample(one) for one in list(readings.tensors_in(batch))[:4]]
        readings.later(rows, partial(_keep, "batch"))


def _on_loss(loss: Any, target: Any, _: bool) -> None:
    if loss.requires_grad and world() > 1:
        readings.later([readings.sample(target)], partial(_keep, "target"))


def _ranks(group: Any) -> Optional[List[int]]:
    if group is None or group.size() == world():
        return list(range(world()))
    lookup = getattr(torch.distributed, "get_process_group_ranks", None)
    return sorted(lookup(group)) if lookup else None


def _kinds(module: Any) -> List[str]:
    return [kind.__name__ for kind in type(module).__mro__]


def _sharing_a_model() -> Optional[List[int]]:
    """The ranks among which FSDP shards a model. With tensor parallelism they rightly read the same data."""
    for module in list(alive.modules.values()):
        if "FullyShardedDataParallel" in _kinds(module):
            return _ranks(module.process_group)
        if "FSDPModule" in _kinds(module):
            meshes = [one.device_mesh for one in models.parameters(module) if hasattr(one, "device_mesh")]
            if meshes:
                return _ranks(meshes[0].get_group()) if all(mesh.ndim == 1 for mesh in meshes) else None
    return None


def _may_differ(wrapper: Any) -> bool:
    """Under `join` the ranks make different numbers of steps, and local SGD averages only now and then."""
    own = vars(wrapper)
    is_joined = getattr(own.get("_join_config"), "enable", False) or own.get("ddp_join_enabled")
    hooks = repr([getattr(hook, "__name__", "") for hook, _ in own.get("_comm_hooks", ())])
    return bool(is_joined or "local" in hooks.lower())


def _wrapped(wrapper: Any) -> Dict[str, Any]:
    ignored = set(vars(wrapper).get("parameters_to_ignore", ()))
    named = torch.nn.Module.named_parameters(wrapper.module)
    own = [(name, one) for name, one in named if one.requires_grad and name not in ignored]
    return {
        "ranks": _ranks(wrapper.process_group),
        "weights": [] if _may_differ(wrapper) else readings.spread(own, 32),
        "is_bypassed": vars(wrapper).get("_lazy_init_ran") is False,
    }


def _named(parameters: List[Any]) -> List[Any]:
    known = models.Models()
    return readings.spread([(known.name(one), one) for one in parameters if type(one) is torch.nn.Parameter])


def _outside(begun: Pass, wrappers: List[Any]) -> Dict[str, Any]:
    """A part that each rank keeps for itself, such as a shard of the classes, begins differently in each."""
    inside = {id(one) for wrapper in wrappers for one in models.parameters(wrapper)}
    own = [one for one in begun.leaves if id(one) not in inside]
    is_comparable = own and not any(map(_may_differ, wrappers))
    return {
        "ranks": _ranks(wrappers[0].process_group),
        "weights": _named(own) if is_comparable else [],
        "is_outside": True,
    }


def _unwrapped(begun: Pass) -> Dict[str, Any]:
    """Ranks may split a model or average by hand, so this counts only if they exchange nothing."""
    from ..watch.progress import group_state

    state = group_state()
    collectives = state["collectives"] if state.get("entered") is not None else None
    return {"ranks": _ranks(None), "weights": _named(begun.leaves), "collectives": collectives}


def _digest(rows: Any) -> Optional[int]:
    return zlib.crc32(repr(rows).encode()) if any(rows) else None


def _emit(values: Dict[str, Any], rows: List[Values]) -> None:
    weights = iter(rows[1:])
    for model in values["models"]:
        model["weights"] = {name: repr(sum(next(weights))) for name in model["weights"]}
    digests = {name: _digest(seen) for name, seen in _seen.items()}
    events.emit("replica", [], loss=_digest(rows[:1]), **digests, **values)
    _seen.update(batch=[], target=[])


def _before_pass(begun: Pass) -> None:
    step = window.State.steps
    if begun.is_nested or step == _State.reported_step or world() < 2:
        return
    _State.reported_step = step
    stock = sys.modules["torch.nn.parallel.distributed"].DistributedDataParallel
    wrappers = [
        one for one in list(alive.modules.values()) if isinstance(one, stock) and "reducer" in vars(one)
    ]
    found = [_wrapped(one) for one in wrappers[:_MOST_WRAPPERS]]
    sharing = found[0]["ranks"] if found else _sharing_a_model()
    found = [_outside(begun, wrappers), *found] if found else [] if sharing else [_unwrapped(begun)]
    rows = [readings.total(begun.roots[0]) if begun.roots else None]
    for model in found:
        rows += [readings.sample(one) for _, one in model["weights"]]
        model["weights"] = [name for name, _ in model["weights"]]
    epoch = loaders.State.current
    values = {
        "step": step,
        "sharing": sharing,
        "models": found,
        "order": epoch and _digest([epoch.indices[:8]]),
    }
    if not step:
        past_the_wrapper = begun.place.nearest(r"\.module(\.forward)?\(")
        events.emit("replica-trains", (past_the_wrapper or begun.place).frames())
        events.emit(
            "replica-reads", (epoch.place if epoch else begun.place).frames(), sampler=epoch and epoch.sampler
        )
    readings.later(rows, partial(_emit, values))


def install() -> None:
    loaders.on_batch.append(_on_batch)
    losses.heard.append(_on_loss)
    window.before_pass.append(_before_pass)
