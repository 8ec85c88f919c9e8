"""How a process ends, where a pipe or a careless parent would hide it, and what it loaded until then."""

import atexit
import contextlib
import faulthandler
import functools
import os
import signal
import sys
from typing import Any, Iterator

from .. import events
from . import blame

_LIFELINE = "TORCHMEND_LIFELINE"


def hold_lifeline() -> None:
    """Has the kernel kill this process once the keeper's end of the pipe closes. It takes no thread."""
    if _LIFELINE in os.environ:
        import fcntl

        with contextlib.suppress(OSError):
            pipe = os.open(os.environ[_LIFELINE], os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
            if not os.read(pipe, 1):  # it closed while this process was starting; an open one raises
                os._exit(1)  # with the keeper gone, the filter lets no signal through


def _loaded() -> Iterator[str]:
    torch = os.path.join(sys.modules["torch"].__path__[0], "")
    for module in list(sys.modules.values()):
        with contextlib.suppress(Exception):
            known = object.__getattribute__(module, "__dict__")  # a lazy module would load on being asked
            # Python takes `__file__` from a script once it has ended, but leaves its loader.
            path = (
                known.get("__file__") or getattr(known["__spec__"], "origin", "") or known["__loader__"].path
            )
            if not os.path.abspath(path).startswith(torch):
                yield os.path.abspath(path)
    yield from getattr(sys.modules["torch"].ops, "loaded_libraries", ())


def report_loaded() -> None:
    events.emit("loaded", [], files=sorted(_loaded()))


def _leave() -> None:
    report_loaded()
    events.emit("left", [])


def _after_leaving(function: Any) -> Any:
    @functools.wraps(function)
    def leave(*args: Any) -> Any:
        events.emit("left", [])
        return function(*args)

    return leave


def _noting_signals(kill: Any) -> Any:
    """A pool ends its workers with a signal, and that is no failure."""

    def signal_(pid: int, number: int) -> None:
        if number and pid != os.getpid():
            events.emit("signalled", [], target=pid)
        blame.hand_on(kill, pid, number)

    return functools.partial(signal_)  # which, like the original, does not bind as a method


def _record_crashes(enable: Any) -> None:
    path = events.own_file(".stacks")
    if path:
        with contextlib.suppress(OSError):
            enable(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))


def install() -> None:
    record = functools.partial(_record_crashes, faulthandler.enable)
    record()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=record)
    # There is only one handler, and the report shows the stack that the script's own would have printed.
    faulthandler.enable = lambda *_, **__: None
    atexit.register(_leave)
    os._exit, os.kill = _after_leaving(os._exit), _noting_signals(os.kill)
