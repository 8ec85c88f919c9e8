"""The bytes that tensors hold on each GPU, now and at the peak, by what they are for."""

import os
import threading
from typing import Any, Dict, List, Optional

import torch

from .. import events
from . import cards, faults
from .settings import ALLOWANCE, CARDS, SHAPES_ONLY

USES = ("activations", "parameters", "gradients", "optimizer")  # whatever has no other use is the first
ACTIVATIONS, PARAMETERS, GRADIENTS, OPTIMIZER = range(4)
_BLOCK = 512  # the caching allocator's smallest unit
_OutOfMemory: Any = getattr(torch.cuda, "OutOfMemoryError", RuntimeError)


class Ledger:
    """Counts one GPU's bytes. A tensor's use is often learnt after the peak, and then corrects its split."""

    def __init__(self, device: int) -> None:
        self.device = device
        self.lock = threading.RLock()
        self.used = self.peak = self.recent_peak = 0  # the script can reset the last
        self.split, self.peak_split = [0] * len(USES), [0] * len(USES)
        self.clock = self.peak_time = 0
        self.overflowed = False

    def room(self) -> Optional[int]:
        memory = cards.card(self.device).memory
        return None if memory is None else memory - ALLOWANCE

    def require(self, size: int) -> None:
        """Raises as torch does if `size` more bytes do not fit. With shapes only, reports and goes on."""
        room = self.room()
        if room is None or self.used + size <= room or self.overflowed:
            return
        values: Dict[str, Any] = {"card": cards.visible()[self.device], "asked": size, "held": self.used}
        if SHAPES_ONLY:
            self.overflowed = True
            events.emit("gpu-out-of-memory", measured_on=True, **values)
            return
        message = (
            f"CUDA out of memory. Tried to allocate {size / 2**20:.2f} MiB. GPU {self.device} has a total "
            f"capacity of {(room + ALLOWANCE) / 2**30:.2f} GiB of which {(room - self.used) / 2**20:.2f} MiB "
            "is free."
        )
        for listener in before_out_of_memory:
            listener()
        raise faults.fault("gpu-out-of-memory", _OutOfMemory(message), **values)


ledgers = [Ledger(device) for device in range(len(CARDS))]
before_out_of_memory: List[Any] = []


class Tag:
    """What a storage carries. It refunds its bytes when the storage dies.

    A soft tag is a guess: it causes no mismatch, and takes the device of the first sure tensor it meets.
    """

    __slots__ = ("born", "device", "hollow", "ledger", "pinned", "size", "soft", "use")

    def __init__(self, device: int, soft: bool = False) -> None:
        self.device, self.soft = device, soft
        self.ledger = ledgers[device]
        self.size = self.born = 0
        self.use = ACTIVATIONS
        self.pinned = self.hollow = False  # hollow: with shapes only, its values are made up

    def charge(self, size: int) -> None:
        size = (size + _BLOCK - 1) & -_BLOCK
        more, ledger = size - self.size, self.ledger
        if not more or self.device < 0:
            return
        with ledger.lock:
            if ledger.used + more > ledger.peak:
                ledger.require(more)
            ledger.used += more
            ledger.split[self.use] += more
            self.size = size
            self.born = ledger.clock = ledger.clock + 1
            if ledger.used > ledger.recent_peak:
                ledger.recent_peak = ledger.used
                if ledger.used > ledger.peak:
                    ledger.peak, ledger.peak_split, ledger.peak_time = ledger.used, ledger.split[:], self.born

    def serves(self, use: int) -> None:
        ledger = self.ledger
        with ledger.lock:
            for split in (ledger.split, ledger.peak_split)[: 1 + (self.born <= ledger.peak_time)]:
                split[self.use] -= self.size
                split[use] += self.size
            self.use = use

    def __del__(self) -> None:
        if self.size:
            ledger = self.ledger
            with ledger.lock:
                ledger.used -= self.size
                ledger.split[self.use] -= self.size


def peaks() -> Dict[int, Dict[str, int]]:
    """Returns the peaks by each GPU's position among all of them, visible or not."""
    return {
        cards.visible()[ledger.device]: dict(zip(USES, ledger.peak_split))
        for ledger in ledgers
        if ledger.peak
    }


def _unlock() -> None:
    for ledger in ledgers:
        ledger.lock = threading.RLock()  # the thread that held it does not exist after a fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
