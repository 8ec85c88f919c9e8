"""Which DataLoader the job is reading, in which order, and whether it trains on that."""

import sys
from typing import Any, Callable, List, Optional, Set

from . import listening, places, window

_MOST_EPOCHS = 20  # after the window; by then the job has validated, and begun its second epoch
_INDICES = 64
_KEY = "_torchmend_epoch"
on_batch: List[Callable[["Epoch", Any], None]] = []
on_training: List[Callable[["Epoch"], None]] = []  # at each step that follows one of its batches
_trained_on: Set[int] = set()


class Epoch:
    """One iteration over a loader."""

    def __init__(self, iterator: Any) -> None:
        self.loader = id(iterator._index_sampler)
        sampler = getattr(iterator._index_sampler, "sampler", iterator._index_sampler)
        self.sampler = type(sampler).__name__
        self.has_set_epoch = hasattr(sampler, "set_epoch")
        self.is_shuffled = "Random" in self.sampler or getattr(sampler, "shuffle", False) is True
        self.indices: List[int] = []  # the first ones
        self.batches = 0
        self.place = places.Place()

    @property
    def is_trained_on(self) -> bool:
        return self.loader in _trained_on


class State:
    current: Optional[Epoch] = None  # the one that gave the last batch
    later_epochs = 0


def _epoch_of(iterator: Any) -> Epoch:
    epoch: Optional[Epoch] = vars(iterator).get(_KEY)
    # An iterator with persistent workers is used again.
    if epoch is None or (epoch.batches and vars(iterator).get("_num_yielded") == 0):
        epoch = vars(iterator)[_KEY] = Epoch(iterator)
        State.later_epochs += not window.is_open()
    return epoch


def _after_index(index: Any, iterator: Any) -> None:
    epoch = _epoch_of(iterator)
    if len(epoch.indices) < _INDICES:
        epoch.indices += [one for one in (index if isinstance(index, list) else [index]) if type(one) is int]


def _after_batch(batch: Any, iterator: Any) -> None:
    epoch = State.current = _epoch_of(iterator)
    epoch.batches += 1
    if epoch.batches == 1:
        epoch.place = places.here()
    window.tell(on_batch, epoch, batch)


def _note_training(*_: Any) -> None:
    if State.current and _is_wanted():
        _trained_on.add(State.current.loader)
        window.tell(on_training, State.current)


def _is_wanted() -> bool:
    return State.later_epochs <= _MOST_EPOCHS


def install() -> None:
    import torch.utils.data  # noqa: F401 - `import torch` does this too, in every release

    kind = sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter
    listening.hear(kind, "_next_index", _is_wanted, after=_after_index)
    listening.hear(kind, "__next__", _is_wanted, after=_after_batch)
    window.every_step.append(_note_training)
    window.before_pass.append(_note_training)
