"""Which virtual GPUs a process sees, and what each thread is doing with them."""

import contextlib
import operator
import os
import threading
from typing import Any, Iterator, List, Optional

import torch

from . import blame, faults, private
from .settings import CARDS, Card

HOST = -1  # the CPU, where a GPU's number would stand
CPU = torch.device("cpu")
DEVICES = [torch.device("cuda", number) for number in range(len(CARDS))]
CudaError: Any = getattr(torch, "AcceleratorError", RuntimeError)


class _Thread(threading.local):
    current = 0
    stream: Any = None
    ambient: Optional[int] = None  # the device of the call in progress, for its temporaries
    forced: Optional[int] = None  # the `device=` of that call
    guessing = False  # C++ code is making tensors whose device we never saw asked for
    last: Optional[int] = None  # the device of the last operator
    in_backward = False
    in_kernel = False  # Python code below us must see the real device
    autocasting = False
    defaulted = False  # the `device=` of that call comes from torch's default device
    converting = False  # a subclass is handing `to` back to us
    uncharged = False  # these tensors would not exist on a GPU


class _Process:
    initialised_in: Optional[int] = None  # the process id
    frozen: Optional[List[int]] = None


thread, _process = _Thread(), _Process()


def name(device: int) -> str:
    return "cpu" if device < 0 else f"cuda:{device}"


def visible() -> List[int]:
    """Returns positions in CARDS. CUDA reads the variable once, and stops at the first invalid entry."""
    if _process.frozen is not None:
        return _process.frozen
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return list(range(len(CARDS)))
    found: List[int] = []
    for entry in map(str.strip, listed.split(",")):
        if not entry.isdecimal() or int(entry) >= len(CARDS):
            break
        if int(entry) in found:
            return []
        found.append(int(entry))
    return found


def card(device: int) -> Card:
    return CARDS[visible()[device]]


def is_initialised() -> bool:
    return _process.initialised_in == os.getpid()


def in_bad_fork() -> bool:
    return _process.initialised_in not in (None, os.getpid())


def missing(error: faults.Error, asked: int, kind: str = "device-index-out-of-range") -> faults.Error:
    variable = os.environ.get("CUDA_VISIBLE_DEVICES")
    return faults.fault(kind, error, asked=asked, visible=len(visible()), variable=variable)


def initialise() -> None:
    if _process.initialised_in == os.getpid():
        return
    if _process.initialised_in is not None:
        message = (
            "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must use "
            "the 'spawn' start method"
        )
        raise faults.fault("cuda-in-forked-worker", RuntimeError(message))
    if not visible():
        raise missing(RuntimeError("No CUDA GPUs are available"), thread.current)
    _process.frozen, _process.initialised_in = visible(), os.getpid()


def ordinal(number: Optional[int] = None) -> int:
    """The GPU of that number, or the current one. Raises as CUDA does."""
    initialise()
    if number is None:
        return thread.current
    if not 0 <= number < len(visible()):
        raise missing(CudaError("CUDA error: invalid device ordinal"), number)
    return number


def parse(device: Any) -> Optional[int]:
    """A GPU's number or HOST, from anything that torch takes as a device. None for other kinds."""
    if isinstance(device, (str, bytes)):
        with private.no_overrides():
            device = blame.hand_on(torch.device, device)
    elif not isinstance(device, torch.device):
        number = blame.hand_on(operator.index, getattr(device, "idx", device))
        if number < 0:
            raise blame.theirs(RuntimeError("Device index must not be negative"))
        return ordinal(number)
    with private.no_overrides():
        kind, index = device.type, device.index
    return ordinal(index) if kind == "cuda" else HOST if kind == "cpu" else None


def parse_card(device: Any = None) -> int:
    number = ordinal() if device is None else parse(device)
    if number is None or number < 0:
        raise blame.theirs(ValueError(f"Expected a cuda device, but got: {device}"))
    return number


def select(number: int) -> int:
    """Makes a GPU the current one, and gives the one before. A negative number changes nothing."""
    if number < 0:
        return -1
    before, thread.current = thread.current, ordinal(number)
    return before


@contextlib.contextmanager
def setting(**values: Any) -> Iterator[None]:
    """Sets fields of `thread` for a while."""
    before = {field: getattr(thread, field) for field in values}
    try:
        thread.__dict__.update(values)
        yield
    finally:
        thread.__dict__.update(before)


def guessing(device: int) -> Any:
    """Use this around C++ code that makes tensors like its inputs, which looks like asking for the CPU."""
    return setting(guessing=True, ambient=None, forced=None, last=device)
