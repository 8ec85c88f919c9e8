"""A sampler that shuffles, and gives the same order in every epoch."""

from typing import Dict

from . import loaders
from .listening import notice

_FEWEST = 6  # indices; fewer may agree by chance
_first: Dict[int, loaders.Epoch] = {}  # that was trained on, by its loader


def _on_training(epoch: loaders.Epoch) -> None:
    first = _first.setdefault(epoch.loader, epoch)
    if first is not epoch and epoch.is_shuffled and max(first.batches, epoch.batches) > 1:
        count = min(len(first.indices), len(epoch.indices))
        if count >= _FEWEST and first.indices[:count] == epoch.indices[:count]:
            form = "set-epoch" if epoch.has_set_epoch else "seed"
            notice(
                "epochs-in-same-order", form, epoch.place, sampler=epoch.sampler, indices=first.indices[:6]
            )


def install() -> None:
    loaders.on_training.append(_on_training)
