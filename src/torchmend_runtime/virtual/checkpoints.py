"""Checkpoints name their GPUs as real ones do."""

from typing import Any, Optional

import torch

from . import blame, cards, private, tags


def _location(storage: Any) -> Optional[str]:
    tag = tags.of_storage(private.untyped(storage))
    return cards.name(tag.device) if tag and tag.device >= 0 else None


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    number, count = blame.hand_on(torch.device, location).index or 0, len(cards.visible())
    if number >= count:
        message = (
            f"Attempting to deserialize object on CUDA device {number} but torch.cuda.device_count() is "
            f"{count}. Please use torch.load with map_location to map your storages to an existing device."
        )
        raise cards.missing(RuntimeError(message), number, "checkpoint-device-missing")
    tags.stamp(private.untyped(storage), cards.ordinal(torch.device(location).index))
    return storage


def _storage_cuda(storage: Any, device: Any = None, *_: Any, **__: Any) -> Any:
    copy = storage.clone()
    tags.stamp(private.untyped(copy), cards.parse_card(device))
    return copy


def install() -> None:
    torch.serialization.register_package(1, _location, _restore)
    private.replace("storage_cuda", _storage_cuda)
