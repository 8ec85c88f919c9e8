"""Finds where the job takes a tensor out of its graph, above parameters that get no gradient.

No method of a tensor is replaced, since subclasses know each one by its identity. For a step or two, a
descriptor only notes that the method is looked up.
"""

from typing import Any, Dict, List, NamedTuple, Optional, Set

import torch

from . import graphs, places
from .listening import quietly

_WAYS = ("detach", "detach_", "data", "item", "tolist", "__float__")
_MOST_WALKS = 200
_before: Dict[str, Any] = {}
_idle: Set[int] = set()


class Cut(NamedTuple):
    way: str
    place: places.Place
    above: Set[int]  # the ids of the idle parameters that it cuts off


class _State:
    walks = 0


_found: List[Cut] = []


def _note(way: str, tensor: Any) -> None:
    if _State.walks < _MOST_WALKS and tensor.grad_fn is not None:
        _State.walks += 1
        above = _idle.intersection(map(id, graphs.leaves(graphs.nodes_below([tensor.grad_fn]))))
        if above:
            _found.append(Cut(way, places.here(), above))


class _Noting:
    def __init__(self, way: str, original: Any) -> None:
        self._way, self._original = way, original

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        if tensor is not None and _idle:
            quietly(_note, self._way, tensor)
        return self._original.__get__(tensor, owner)


class _NotingData(_Noting):
    def __set__(self, tensor: Any, value: Any) -> None:
        self._original.__set__(tensor, value)


def look_above(parameters: List[Any]) -> None:
    _idle.update(map(id, parameters))
    for way in () if _before else _WAYS:
        _before[way] = vars(torch.Tensor).get(way)
        original = next(vars(kind)[way] for kind in torch.Tensor.__mro__ if way in vars(kind))
        setattr(torch.Tensor, way, (_NotingData if way == "data" else _Noting)(way, original))


def stop(parameters: Optional[List[Any]] = None) -> None:
    """Stops looking above those, or above any."""
    _idle.difference_update(set(_idle) if parameters is None else map(id, parameters))
    while _before and not _idle:
        way, original = _before.popitem()
        if not isinstance(vars(torch.Tensor).get(way), _Noting):  # someone has put theirs on top
            continue
        if original is None:
            delattr(torch.Tensor, way)
        else:
            setattr(torch.Tensor, way, original)


def widest(parameters: List[Any]) -> Optional[Cut]:
    """The first of those that cut off most of these parameters. The user's own come before a library's."""
    ids = set(map(id, parameters))
    own = [cut for cut in _found if cut.above & ids]
    return max(own, key=lambda cut: (cut.place.is_the_users, len(cut.above & ids)), default=None)
