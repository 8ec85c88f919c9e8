"""What each worker of a DataLoader reads first, and its random numbers. torchmend compares the workers."""

import os
import pickle
import random
import sys
import zlib
from typing import Any, Dict, Iterator, List, Tuple

import torch

from .. import events
from . import listening, places, readings

_BATCHES = 2
_MOST_LOADERS = 8  # that one process starts
_MOST_OBJECTS = 500  # of a dataset, among which generators are looked for
_LOADER = "TORCHMEND_LOADER"  # by which workers, forked or spawned, learn whose they are
_seen: List[Tuple[int, Dict[str, int]]] = []  # after each batch: its digest, and those of the generators


class _State:
    loaders = 0


def _digest(value: Any) -> int:
    return zlib.crc32(repr(value).encode())


def _state_of(value: Any) -> Any:
    """None if it is no generator of random numbers."""
    kind = type(value)
    if kind is random.Random:
        return value.getstate()
    if kind is torch.Generator or value is torch.default_generator:
        return value.get_state().tolist() if "cuda" not in str(value.device) else None
    if str(kind.__module__).startswith("numpy.random") and kind.__name__ in ("RandomState", "Generator"):
        return pickle.dumps(value.bit_generator.state if kind.__name__ == "Generator" else value.get_state())
    return None


def _generators(dataset: Any) -> Iterator[Tuple[str, Any]]:
    yield "random", random._inst
    yield "torch", torch.default_generator
    if "numpy.random" in sys.modules:
        yield "numpy.random", sys.modules["numpy.random"].mtrand._rand
    found = [("dataset", dataset)]
    home = sys.modules.get(type(dataset).__module__)
    yield from list(vars(home).items()) if home else ()
    for name, value in found:
        yield name, value
        if len(found) < _MOST_OBJECTS and not isinstance(value, (type, type(sys), torch.Tensor)):
            if type(value) in (list, tuple):
                found += [(f"{name}[{at}]", one) for at, one in enumerate(value[:16])]
            elif type(value).__dictoffset__:
                found += [(f"{name}.{key}", one) for key, one in list(vars(value).items())[:64]]


def _after_fetch(batch: Any, fetcher: Any, *_: Any) -> None:
    samples = [readings.sample(one) for one in readings.tensors_in(batch)]
    states = {id(one): (name, _state_of(one)) for name, one in reversed(list(_generators(fetcher.dataset)))}
    digests = {name: _digest(state) for name, state in states.values() if state is not None}
    _seen.append((_digest([one.tolist() for one in samples if one is not None and not one.is_cuda]), digests))
    if len(_seen) == _BATCHES:
        (first, before), (second, after) = _seen
        events.emit(
            "worker",
            [],
            loader=os.environ[_LOADER],
            is_stream=isinstance(fetcher.dataset, torch.utils.data.IterableDataset),
            batches=[first, second],
            generators={
                name: [state, after[name]]
                for name, state in before.items()
                if after.get(name, state) != state
            },
        )


def _is_new_worker() -> bool:
    return len(_seen) < _BATCHES and _LOADER in os.environ and torch.utils.data.get_worker_info() is not None


def _before_start(loader: Any) -> None:
    if loader.num_workers > 1:
        _State.loaders += 1
        os.environ[_LOADER] = f"{events.host()}-{os.getpid()}-{_State.loaders}"
        events.emit("loader", places.here().frames(), loader=os.environ[_LOADER])


def _after_start(*_: Any) -> None:
    os.environ.pop(_LOADER, None)


def install() -> None:
    home = sys.modules["torch.utils.data._utils.fetch"]
    for kind in (home._MapDatasetFetcher, home._IterableDatasetFetcher):
        listening.hear(kind, "fetch", _is_new_worker, after=_after_fetch)
    loader = torch.utils.data.DataLoader
    listening.hear(loader, "__iter__", lambda: _State.loaders < _MOST_LOADERS, _before_start, _after_start)
