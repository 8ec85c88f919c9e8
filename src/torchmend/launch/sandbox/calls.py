"""Has the kernel ask the keeper before the job makes certain system calls (seccomp's notifications).

This works for every program of the job, whatever its language. It guards against accidents. It is no
defence against a program that is written to get round it.
"""

import contextlib
import fcntl
import os
import struct
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchmend.launch.sandbox import kernel

# Each machine's audit number, and its column in the table below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "seccomp": (317, 277),
    "execve": (59, 221),
    "exit_group": (231, 94),
    "kill": (62, 129),
    "rt_sigqueueinfo": (129, 138),
    "pidfd_send_signal": (424, 424),
    "bind": (49, 200),
    "listen": (50, 201),
    "connect": (42, 203),
    "chdir": (80, 49),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "creat": (85, None),
    "truncate": (76, 45),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
FLAGS_AT = {"open": 1, "openat": 2}  # reading is too frequent to be asked about
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_NEW_LISTENER, _KEEP_SPECULATION, _ONLY_FATAL_SIGNALS = 8, 4, 32
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_HERE = -100  # AT_FDCWD
_LONGEST_PATH = 4096


class Call(NamedTuple):
    """A system call that waits for its answer. Reading from a caller that has died raises OSError."""

    key: int
    thread: int
    name: str
    args: tuple[int, ...]

    def number(self, index: int) -> int:
        """Reads an argument that is a C int."""
        return (self.args[index] + (1 << 31)) % (1 << 32) - (1 << 31)

    def process(self) -> int:
        with open(f"/proc/{self.thread}/status", "rb") as file:
            return next(int(line.split()[1]) for line in file if line.startswith(b"Tgid:"))

    @contextlib.contextmanager
    def _memory(self) -> Iterator[int]:
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDWR)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def read(self, index: int, size: int) -> bytes:
        with self._memory() as memory:
            return os.pread(memory, size, self.args[index] % (1 << 56))  # the top byte may be a tag

    def write(self, index: int, content: bytes) -> None:
        with self._memory() as memory:
            os.pwrite(memory, content, self.args[index] % (1 << 56))

    def path(self, folder: int | None, name: int | None) -> str:
        """Returns the absolute path that the arguments at those places name. Either may be absent."""
        given = (
            self.read(name, _LONGEST_PATH).partition(b"\0")[0]
            if name is not None and self.args[name]
            else b""
        )
        path = os.fsdecode(given)
        if not os.path.isabs(path):
            start = "cwd" if folder is None or self.number(folder) == _HERE else f"fd/{self.number(folder)}"
            path = os.path.join(os.readlink(f"/proc/{self.thread}/{start}"), path)
        return path


def _numbers() -> tuple[int, dict[str, int]]:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise OSError(f"the system calls of {machine} are not known")
    audit, column = _MACHINES[machine]
    return audit, {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


def _program(names: Iterable[str]) -> bytes:
    audit, numbers = _numbers()
    allow, ask = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _ASK)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, audit), allow, (_LOAD, 0, 0, 0)]
    for name in sorted(set(names) & set(numbers)):
        then = [ask]
        if name in FLAGS_AT:
            writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
            then = [(_LOAD, 0, 0, 16 + 8 * FLAGS_AT[name]), (_IF_ANY_BIT, 0, 1, writing), ask, allow]
        steps += [(_IF_EQUAL, 0, len(then), numbers[name]), *then]
    return b"".join(struct.pack("=HBBI", *step) for step in (*steps, allow))


def _require_support() -> None:
    """A kernel before 5.5 cannot let a call go on, and some forbid reading a child's memory."""
    if kernel.release() < (5, 5):
        raise OSError("Linux is older than 5.5")
    hold, release = os.pipe()
    if not (child := os.fork()):
        os.close(release)
        os.read(hold, 1)
        os._exit(0)
    try:
        os.close(os.open(f"/proc/{child}/mem", os.O_RDWR))
    finally:
        os.close(release)
        os.close(hold)
        os.waitpid(child, 0)


class Listener:
    """Binds the thread that makes it, and all that the thread starts. Another thread must answer."""

    def __init__(self, names: Iterable[str]) -> None:
        _require_support()
        numbers = _numbers()[1]
        self._names = {number: name for name, number in numbers.items()}
        program = array("B", _program(names))
        header = struct.pack("HP", len(program) // 8, program.buffer_info()[0])
        flags = (
            _NEW_LISTENER | _KEEP_SPECULATION | (_ONLY_FATAL_SIGNALS if kernel.release() >= (5, 19) else 0)
        )
        kernel.forgo_privileges()
        self._descriptor = kernel.syscall(numbers["seccomp"], 1, flags, header)

    def fileno(self) -> int:
        return self._descriptor

    def receive(self) -> Call:
        buffer = bytearray(80)
        fcntl.ioctl(self._descriptor, _RECEIVE, buffer)
        key, thread, _, number, _, _, *args = struct.unpack("=QIIiIQ6Q", buffer)
        return Call(key, thread, self._names[number], tuple(args))

    def answer(self, call: Call, error: int | None) -> None:
        """None lets the call go on. A number is its result in place of that: an errno, or 0 for success."""
        reply = struct.pack("=QqiI", call.key, 0, -(error or 0), error is None)
        with contextlib.suppress(OSError):  # the caller has died
            fcntl.ioctl(self._descriptor, _SEND, bytearray(reply))
