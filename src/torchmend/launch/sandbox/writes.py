"""Which paths a system call would change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchmend.launch.sandbox.calls import FLAGS_AT, Call

Action = Literal["write", "make", "remove", "move", "replace", "alter"]  # the last is of mode, owner or times


class Write(NamedTuple):
    action: Action
    path: str  # with its links resolved, as the call would resolve them
    given: str = ""  # absolute, and with its links
    follows: bool = False  # a link at its end
    empties: bool = False  # the file's content is thrown away

    def again(self) -> Write:
        """Resolves the links as they are now."""
        parent, last = (self.given, "") if self.follows else os.path.split(self.given)
        return self._replace(path=os.path.normpath(os.path.join(os.path.realpath(parent), last)))


class _Operand(NamedTuple):
    action: Action
    folder: int | None  # the places of its arguments
    name: int | None
    follows: bool = False
    flags: int | None = None  # the place of flags that may turn `follows` off


def _of(names: str, *operands: _Operand) -> dict[str, tuple[_Operand, ...]]:
    return dict.fromkeys(names.split(), operands)


_OPERANDS = {
    **_of("open creat truncate", _Operand("write", None, 0, True)),
    **_of("openat openat2", _Operand("write", 0, 1, True)),
    **_of("mkdir mknod", _Operand("make", None, 0)),
    **_of("mkdirat mknodat", _Operand("make", 0, 1)),
    **_of("rmdir unlink", _Operand("remove", None, 0)),
    **_of("unlinkat", _Operand("remove", 0, 1)),
    **_of("rename", _Operand("move", None, 0), _Operand("replace", None, 1)),
    **_of("renameat renameat2", _Operand("move", 0, 1), _Operand("replace", 2, 3)),
    **_of("link", _Operand("alter", None, 0), _Operand("make", None, 1)),
    **_of("linkat", _Operand("alter", 0, 1), _Operand("make", 2, 3)),
    **_of("symlink", _Operand("make", None, 1)),
    **_of("symlinkat", _Operand("make", 1, 2)),
    **_of("chmod chown utime utimes setxattr removexattr", _Operand("alter", None, 0, True)),
    **_of("lchown lsetxattr lremovexattr", _Operand("alter", None, 0)),
    **_of("fchmod fchown fsetxattr fremovexattr", _Operand("alter", 0, None)),
    **_of("fchmodat futimesat", _Operand("alter", 0, 1, True)),
    **_of("fchmodat2 utimensat", _Operand("alter", 0, 1, True, 3)),
    **_of("fchownat", _Operand("alter", 0, 1, True, 4)),
}
CALLS = tuple(_OPERANDS)
_NO_FOLLOW = 0x100
_OWN_FILES = re.compile(r"^/(?:proc/self|proc/thread-self|dev(?=/fd/))")


def would_succeed(write: Write) -> bool:
    """Tells whether the user may do that to the real files. What fails anyway is none of our doing."""
    exists, parent = os.path.lexists(write.path), os.path.dirname(write.path)
    if write.action in (("make",) if exists else ("remove", "move", "alter")):
        return False
    if exists and write.action in ("write", "alter"):
        return os.access(write.path, os.W_OK) or (
            write.action == "alter" and os.lstat(write.path).st_uid == os.geteuid()
        )
    return os.access(parent, os.W_OK | os.X_OK)


def writes_of(call: Call) -> Iterator[Write]:
    if call.name == "openat2" and not call.read(2, 8)[0] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return
    for action, folder, name, follows, flags in _OPERANDS[call.name]:
        path = _OWN_FILES.sub(f"/proc/{call.thread}", call.path(folder, name)).rstrip("/") or "/"
        if action == "write" and re.match(r"/dev/std|/proc/\d+/fd/\d+$", path):  # a file that is open already
            continue
        empties = call.name in FLAGS_AT and bool(call.args[FLAGS_AT[call.name]] & os.O_TRUNC)
        is_followed = follows and not (flags and call.args[flags] & _NO_FOLLOW)
        yield Write(action, path, path, is_followed, empties).again()
