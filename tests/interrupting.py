"""Runs an action in a child process, and really interrupts it before a chosen call to the file system."""

import errno
import itertools
import os
import signal
import stat
import sys
import traceback
import warnings

import pytest

from torchmend import InputError

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
needs_root = pytest.mark.skipif(getattr(os, "geteuid", lambda: 1)() != 0, reason="needs root")
DONE, UNDISTURBED, REFUSED, CRASHED = 0, 10, 2, 3
FULL_DISK = "full disk"
_NEED_ROOM = {"open", "mkdir", "write", "flush", "fsync", "replace", "rename"}
_STEPS = _NEED_ROOM | {"unlink", "rmdir", "truncate", "chown", "fchown", "fchmod", "setxattr"}


def in_child(action, *, step=None, blow=None, user=None):
    """The child's status, negative for a signal. `blow` is a signal or FULL_DISK; `user` is a uid and its groups."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # other tests have left threads
        pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status, steps, counted = CRASHED, itertools.count(), _NEED_ROOM if blow == FULL_DISK else _STEPS

    def watch(_frame, event, function):
        if event == "c_call" and function.__name__ in counted:
            is_text = isinstance(getattr(function, "__self__", None), str | bytes)
            if not is_text and next(steps) == step:
                if blow == FULL_DISK:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.kill(os.getpid(), blow)

    try:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if user:
            os.setgroups(user[1:])
            os.setgid(user[0])
            os.setuid(user[0])
        sys.setprofile(watch if blow else None)
        action()
        sys.setprofile(None)
        status = UNDISTURBED if blow and next(steps) <= step else DONE
    except InputError:
        status = REFUSED
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def state(root):
    """All that an exact undo must restore."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        found[path.relative_to(root).as_posix()] = (content, status.st_mode, status.st_uid, status.st_gid)
    return found
