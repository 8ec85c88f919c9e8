"""Streams and events. Everything is synchronous, so a stream orders nothing."""

import time
from typing import Any, Dict, List, Optional, Tuple

from . import blame, cards, faults, private
from .cards import thread

_StreamBase, _EventBase = private.stream_bases()


def _card(device: Any) -> int:
    return cards.parse_card(None if type(device) is int and device < 0 else device)


class _Idle:
    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True


@faults.entries
class Event(_Idle, _EventBase):  # type: ignore[misc,valid-type]
    device: Any = None
    cuda_event = event_id = 0

    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self._timed = enable_timing
        self._time: Optional[float] = None

    def record(self, stream: Any = None) -> None:
        self.device = blame.hand_on(getattr, stream or current_stream(), "device")
        self.cuda_event = self.event_id = id(self)
        self._time = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        pass

    def ipc_handle(self) -> bytes:
        raise faults.limit("graph", "torch.cuda.Event.ipc_handle")

    @classmethod
    def from_ipc_handle(cls, device: Any, handle: bytes) -> "Event":
        raise faults.limit("graph", "torch.cuda.Event.from_ipc_handle")

    def elapsed_time(self, end_event: "Event") -> float:
        if not isinstance(end_event, Event):
            raise blame.theirs(TypeError("elapsed_time() takes another event"))
        if not (self._timed and end_event._timed):
            raise blame.theirs(ValueError("Both events must be created with argument 'enable_timing=True'."))
        if self._time is None or end_event._time is None:
            raise blame.theirs(ValueError("Both events must be recorded before calculating elapsed time."))
        return (end_event._time - self._time) * 1000


@faults.entries
class StreamContext:
    def __init__(self, stream: Optional["Stream"]) -> None:
        self._stream = stream
        self._before: List[Tuple[Any, int]] = []

    def __enter__(self) -> Any:
        if self._stream is not None:
            self._before.append((thread.stream, thread.current))
            set_stream(self._stream)
        return self._stream

    def __exit__(self, *_: Any) -> None:
        if self._stream is not None:
            thread.stream, thread.current = self._before.pop()


@faults.entries
class Stream(StreamContext, _Idle, _StreamBase):  # type: ignore[misc,valid-type]
    __eq__, __hash__ = object.__eq__, object.__hash__
    device_type = 1  # CUDA's number among c10's devices

    def __init__(self, device: Any = None, priority: int = 0, **_: Any) -> None:
        super().__init__(self)
        self.device_index = _card(device)
        self.device = cards.DEVICES[self.device_index]
        self.priority = priority
        self.cuda_stream = self.native_handle = self.stream_id = id(self)

    @staticmethod
    def priority_range() -> Tuple[int, int]:
        return 0, -3

    def wait_stream(self, stream: Any) -> None:
        pass

    def wait_event(self, event: Any) -> None:
        pass

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Optional[Event] = None) -> Event:
        event = event or Event()
        event.record()
        return event


_defaults: Dict[int, Stream] = {}


def set_stream(stream: Optional[Stream]) -> None:
    if stream is not None:
        thread.stream, thread.current = stream, blame.hand_on(getattr, stream, "device_index")


def default_stream(device: Any = None) -> Stream:
    number = _card(device)
    if number not in _defaults:
        stream = Stream(number)
        stream.cuda_stream = stream.native_handle = stream.stream_id = 0
        _defaults.setdefault(number, stream)
    return _defaults[number]


def current_stream(device: Any = None) -> Stream:
    stream: Optional[Stream] = thread.stream
    return stream if stream and stream.device_index == _card(device) else default_stream(device)
