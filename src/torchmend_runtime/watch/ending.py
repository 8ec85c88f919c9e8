"""Records how a process ends: an uncaught exception, a native crash, or a child's bad status.

This is loaded in every Python of the job, with or without torch, and starts no thread.
"""

import atexit
import faulthandler
import os
import sys
from typing import Any, Optional, Tuple

from .. import events, private

_LONGEST = 1 << 16  # characters of a traceback


class _Stacks:
    """The file that faulthandler writes to. A forked helper shares its parent's."""

    fd: Optional[int] = None
    owner: Optional[int] = None  # the process that removes it at exit, if it is still empty
    for_crashes = False


def open_stacks() -> None:
    import signal

    path = events.own_file(".stacks")
    if path is None:
        return
    try:
        _Stacks.fd = private.opener(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    except OSError:
        return
    _Stacks.owner = os.getpid()
    if _Stacks.for_crashes or not faulthandler.is_enabled():  # the user's own stays, and prints to the log
        _Stacks.for_crashes = True
        faulthandler.enable(_Stacks.fd)
    if hasattr(signal, "SIGURG"):  # ignored by default, so it harms no process that lacks this handler
        faulthandler.register(signal.SIGURG, _Stacks.fd, all_threads=False)


def keep_stacks(keep: bool) -> None:
    """A process with torch in it may still crash while the interpreter shuts down."""
    _Stacks.owner = None if keep else os.getpid()


def under_crash_handler(set_handlers: Any) -> None:
    """Calls `set_handlers`, whose handlers then run after ours and not in place of them."""
    if _Stacks.for_crashes:
        faulthandler.disable()
    set_handlers()
    if _Stacks.for_crashes and _Stacks.fd is not None:
        faulthandler.enable(_Stacks.fd)


class _Uncaught:
    recorded_in: Optional[int] = None

    @classmethod
    def record(cls, error: Optional[BaseException]) -> None:
        # After a KeyboardInterrupt, an import here would make Python forget to die of the signal.
        if not isinstance(error, Exception) or cls.recorded_in == os.getpid() or hasattr(sys, "ps1"):
            return
        cls.recorded_in = os.getpid()
        try:
            import traceback

            text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            private.learn({}, getattr(sys, "argv", ()), text)
            events.emit(
                "uncaught",
                events.stack_of(error),
                type=type(error).__name__,
                message=private.hide(str(error))[:2000],
                output=private.hide(text)[-_LONGEST:],
            )
        except Exception:  # out of memory, or an exception that cannot be printed
            pass


def recording(function: Any) -> Any:
    """Wraps the target of a child process, whose exception never reaches an excepthook."""

    def recorded(*args: Any) -> Any:
        try:
            return function(*args)
        except Exception as error:
            _Uncaught.record(error)
            raise

    return recorded


def _at_exit() -> None:
    _Uncaught.record(getattr(sys, "last_value", None))  # the job may have replaced our excepthook
    path = events.own_file(".stacks")
    try:
        if sys.platform == "win32" and _Stacks.fd is not None:
            # faulthandler there also reports the faults that a library catches. These were survived.
            os.ftruncate(_Stacks.fd, 0)
        if path and _Stacks.owner == os.getpid() and not os.path.getsize(path):
            os.remove(path)
    except OSError:
        pass


def _watch_children() -> None:
    """Only its parent learns a rank's status. subprocess and multiprocessing both ask here."""
    waitpid = os.waitpid

    def watched_waitpid(pid: int, options: int) -> Tuple[int, int]:
        child, status = waitpid(pid, options)
        try:
            if child and status and os.path.exists(events.own_file(".pulse", child) or ""):
                killed = os.WIFSIGNALED(status)
                how: Any = {"signal": os.WTERMSIG(status)} if killed else {"code": os.WEXITSTATUS(status)}
                events.emit("child-failed", [], child=child, **how)
        except Exception:  # the interpreter is shutting down
            pass
        return child, status

    os.waitpid = watched_waitpid


def install() -> None:
    open_stacks()
    previous = sys.excepthook

    def excepthook(kind: Any, error: BaseException, trace: Any) -> None:
        _Uncaught.record(error)
        previous(kind, error, trace)

    sys.excepthook = excepthook
    atexit.register(_at_exit)
    if os.name == "posix":
        _watch_children()
