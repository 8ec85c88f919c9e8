"""The Linux calls that Python's own library lacks."""

import ctypes
import os
import re
import struct
from collections.abc import Iterable
from functools import cache

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec, which statvfs and mount number alike
# Landlock's rights that change something, by the version that brought them.
_LANDLOCK_RIGHTS = {1: 0b1_1111_1111_0010, 2: 1 << 13, 3: 1 << 14}


@cache
def _libc() -> ctypes.CDLL:
    """Loaded on first use, as `mend` must be imported on Windows to refuse there."""
    library = ctypes.CDLL(None, use_errno=True)
    library.syscall.restype = ctypes.c_long
    return library


def _call(function: str, *args: object) -> int:
    result: int = getattr(_libc(), function)(
        *(
            ctypes.c_long(arg) if isinstance(arg, int) else os.fsencode(arg) if isinstance(arg, str) else arg
            for arg in args
        )
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *args: object) -> int:
    return _call("syscall", number, *args)


def release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def through(descriptor: int) -> str:
    """Returns a path to an open file. It holds no comma or colon, and it still works after a chroot."""
    return f"/proc/self/fd/{descriptor}"


def become_reaper() -> None:
    """Orphans of this process's descendants become its children, so none can slip away."""
    _call("prctl", 36, 1, 0, 0, 0)


def forgo_privileges() -> None:
    """The kernel asks this of a thread before it takes a seccomp filter or a Landlock rule."""
    _call("prctl", 38, 1, 0, 0, 0)


def _same_ids(table: str) -> str:
    with open(f"/proc/self/{table}") as file:
        return "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, file))


def _map_ids(pid: int) -> None:
    """Root keeps every id. Anyone else may keep only their own user and their first group."""

    def write(name: str, text: str) -> None:
        with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
            file.write(text.encode())

    for table, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        try:
            write(table, _same_ids(table))
        except PermissionError:
            write("setgroups", "deny")
            write(table, f"{own} {own} 1\n")


def own_mounts() -> None:
    """Moves this process into namespaces where it may mount, and where nobody else sees its mounts."""
    ready, go = os.pipe()
    if not (mapper := os.fork()):  # only a process outside the namespace may map more than one id
        status = 1
        try:
            os.close(go)
            if os.read(ready, 1):
                _map_ids(os.getppid())
                status = 0
        except OSError as error:
            status = error.errno or 1
        finally:
            os._exit(status)
    try:
        _call("unshare", _NEW_USERS | _NEW_MOUNTS)
        os.write(go, b".")
    except OSError as error:  # ENOSPC here means that the machine's limit is zero, not that a disk is full
        raise OSError(f"user namespaces: {error.strerror}") from None
    finally:
        os.close(go)
        os.close(ready)
        status = os.waitstatus_to_exitcode(os.waitpid(mapper, 0)[1])
    if status:
        raise OSError(status, os.strerror(status))
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)


def mount(kind: str, target: str, options: str = "") -> None:
    _call("mount", "torchmend", target, kind, 0, options)


def unmount(target: str) -> None:
    _call("umount2", target, 2)


def bind(source: str, target: str, *, with_submounts: bool = False) -> None:
    _call("mount", source, target, None, _BIND | (_RECURSIVE if with_submounts else 0), None)


def bind_read_only(source: str, target: str) -> None:
    """On failure nothing stays mounted, since what would stay could be written."""
    bind(source, target)
    try:
        flags = os.statvfs(target).f_flag & _LOCKED_FLAGS
        _call("mount", None, target, None, _REMOUNT | _BIND | _READ_ONLY | flags, None)
    except OSError:
        unmount(target)
        raise


def landlock_rules(writable: Iterable[str], files: Iterable[int] = ()) -> int:
    """Rules that allow changes only beneath those folders, and writes to those open files."""
    version = syscall(444, None, 0, 1)
    rights = sum(bits for since, bits in _LANDLOCK_RIGHTS.items() if since <= version)
    rules = syscall(444, struct.pack("=Q", rights), 8, 0)
    for folder in writable:
        descriptor = os.open(folder, os.O_PATH)
        syscall(445, rules, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    for descriptor in files:
        syscall(445, rules, 1, struct.pack("=Qi", rights & (2 | 1 << 14), descriptor), 0)
    return rules


def landlock(rules: int) -> None:
    """Binds the calling thread, and all that it starts."""
    forgo_privileges()
    syscall(446, rules, 0)


def borrow_file(pid: int, descriptor: int) -> int:
    """Returns a descriptor of our own for another process's open file."""
    process = syscall(434, pid, 0)
    try:
        return syscall(438, process, descriptor, 0)
    finally:
        os.close(process)


def socket_option(descriptor: int, level: int, name: int) -> int:
    value, size = ctypes.c_int(), ctypes.c_uint(4)
    _call("getsockopt", descriptor, level, name, ctypes.byref(value), ctypes.byref(size))
    return value.value


def bind_socket(descriptor: int, address: bytes) -> None:
    _call("bind", descriptor, address, len(address))
