"""Changes a set of files, all or none. None is ever missing, and each keeps its mode and owner."""

import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text

_SECONDS_TO_WAIT = 5.0
_SECONDS_FOR_A_READER = 1.0
_ALREADY_EXISTS = 183  # Windows' error


class HalfDoneError(InputError):
    """Some files were changed, and could not be changed back."""


@dataclass(frozen=True)
class Access:
    """Who may do what with a file. The extended attributes hold its access control list."""

    mode: int
    uid: int
    gid: int
    attributes: Mapping[str, bytes] = field(default_factory=dict)


def _attributes(file: Path | int) -> dict[str, bytes]:
    if sys.platform == "linux":
        with suppress(OSError):
            return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    return {}


def access_of(path: Path) -> Access:
    status = path.stat()
    return Access(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _attributes(path))


def _grant(descriptor: int, path: Path, access: Access) -> bool:
    """Tells whether the open file has the right owner now. Only root can give a file away."""
    if sys.platform == "win32":
        path.chmod(access.mode)
        return True
    with suppress(OSError):
        os.fchown(descriptor, access.uid, access.gid)
    if sys.platform == "linux":
        for name in _attributes(descriptor).keys() - access.attributes.keys():  # inherited from the folder
            with suppress(OSError):
                os.removexattr(descriptor, name)
        for name, value in access.attributes.items():
            try:
                os.setxattr(descriptor, name, value)
            except OSError:
                if not name.startswith("security."):  # the system labels a new file itself
                    raise
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != access.mode:  # FAT has one mode, and refuses to set it
        os.fchmod(descriptor, access.mode)
    status = os.fstat(descriptor)
    return (status.st_uid, status.st_gid) == (access.uid, access.gid)


def _hand_over(made: Path) -> None:
    """What root makes in a user's folder is that user's, or they could not change it later."""
    if sys.platform != "win32" and os.geteuid() == 0:
        folder = made.parent.stat()
        with suppress(OSError):
            os.chown(made, folder.st_uid, folder.st_gid, follow_symlinks=False)


def _flush(file: BinaryIO) -> None:
    """A network file system tells of a full disk only now."""
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def write_new(path: Path, content: bytes, access: Access | None = None, mode: int = 0o666) -> bool:
    """Makes a file, never through a link. Returns whether it got the owner that `access` names."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if access else mode)) as file:
        if access is None:
            _hand_over(path)
        file.write(content)
        _flush(file)
        return access is None or _grant(file.fileno(), path, access)


def make_folder(path: Path) -> None:
    path.mkdir()
    _hand_over(path)


def missing_folders(paths: Iterable[Path]) -> list[Path]:
    """Returns the folders that must be made to hold `paths`, the outer ones first."""
    return sorted({folder for path in paths for folder in path.parents if not os.path.lexists(folder)})


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def remove_emptied(folders: Iterable[Path], top: Path) -> None:
    """Also removes the folders that held nothing else, short of `top`."""
    remove_if_empty({one for each in folders for one in (each, *each.parents) if top in one.parents})


def spare(path: Path) -> Path:
    """Names the file in which new content waits. The name is fixed, so that a later run can remove it."""
    return path.with_name(f".torchmend-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.part")


@contextmanager
def _unlocked(path: Path) -> Iterator[None]:
    """Windows neither replaces nor removes a read-only file."""
    with ExitStack() as on_failure:
        if sys.platform == "win32":
            with suppress(FileNotFoundError):
                mode = path.stat().st_mode
                path.chmod(mode | stat.S_IWRITE)
                on_failure.callback(path.chmod, mode)
        yield
        on_failure.pop_all()


def patiently(change: Callable[[], object]) -> None:
    """Windows moves and removes no file that is open, and a virus scanner opens each new one for a moment."""
    deadline = time.monotonic() + _SECONDS_FOR_A_READER
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            change()
            return
        time.sleep(0.05)
    change()


def remove_spares(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError), _unlocked(spare(path)):
            spare(path).unlink()


def _is_taken(descriptor: int) -> bool:
    """Takes the lock if it is free. Some network file systems have none."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _is_named(folder: Path, stack: ExitStack) -> bool:
    """Takes the folder's name if it is free. Windows locks no folder, but keeps a mutex while it is open."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateMutexW.restype = ctypes.c_void_p
        digest = hashlib.sha256(os.fsencode(os.path.realpath(folder).lower())).hexdigest()
        if mutex := kernel.CreateMutexW(None, False, f"Global\\torchmend-{digest}"):
            close = partial(kernel.CloseHandle, ctypes.c_void_p(mutex))
            if ctypes.get_last_error() == _ALREADY_EXISTS:
                close()
                return True
            stack.callback(close)
    return False


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Keeps a second torchmend out, where the file system has locks. The lock ends with the process."""
    with ExitStack() as stack:
        with suppress(OSError):  # the folder is yet to be made
            if sys.platform == "win32":
                is_taken = partial(_is_named, folder, stack)
            else:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                is_taken = partial(_is_taken, descriptor)
            deadline = time.monotonic() + _SECONDS_TO_WAIT
            while is_taken():
                if time.monotonic() > deadline:
                    raise InputError(
                        Text("another torchmend is writing in `{path}`; try again when it ends", path=folder)
                    )
                time.sleep(0.02)
        yield


def unchanged(error: OSError, folder: Path) -> InputError:
    return InputError(
        Text(
            "cannot write in `{path}`: {reason}; nothing was changed",
            path=Path(os.fsdecode(error.filename)).parent if isinstance(error.filename, str) else folder,
            reason=error.strerror,
        )
    )


def _stage(target: Path, edit: Edit, access: Access | None) -> bool:
    """Writes the spare. Returns whether it can take the file's place, which another user's file forbids."""
    if edit.after is None or write_new(spare(target), edit.after, access) or edit.before is None:
        return True
    if target.stat().st_nlink > 1 or not os.access(target, os.W_OK):
        raise InputError(
            Text(
                "`{path}` would lose its owner or group; run this as its owner. Nothing was changed",
                path=target,
            )
        )
    return False


def _commit(target: Path, content: bytes | None, by_renaming: bool) -> None:
    if content is None or by_renaming:
        with _unlocked(target):
            patiently(target.unlink if content is None else partial(spare(target).replace, target))
    else:
        spare(target).unlink()  # its room on the disk is now free for the file
        with target.open("r+b") as file:
            file.write(content)
            file.truncate()
            _flush(file)


def _held(path: Path) -> bytes | None:
    return path.read_bytes() if os.path.lexists(path) else None


def _roll_back(root: Path, started: Sequence[Edit], access: Mapping[str, Access]) -> None:
    for edit in reversed(started):
        target = root / edit.path
        try:
            back = Edit(edit.path, _held(target), edit.before)
            if back.before != back.after:
                _commit(target, back.after, _stage(target, back, access.get(edit.path)))
        except (OSError, InputError) as error:
            remove_spares([target])
            raise HalfDoneError(
                Text(
                    "writing failed, and `{path}` could not be put back: {reason}",
                    path=target,
                    reason=error.message if isinstance(error, InputError) else error.strerror,
                )
            ) from error


def swap(root: Path, edits: Sequence[Edit], of_new: Mapping[str, Access] | None = None) -> None:
    """Makes `edits`, which the caller has checked. `of_new` gives files that do not exist their access.

    Every new content is on the disk before the first file changes. Other hard links keep the old one.
    """
    targets = [root / edit.path for edit in edits]
    folders = missing_folders(root / edit.path for edit in edits if edit.after is not None)
    access, started = dict(of_new or {}), 0
    try:
        access |= {edit.path: access_of(root / edit.path) for edit in edits if edit.before is not None}
        remove_spares(targets)
        for folder in folders:
            make_folder(folder)
        ways = [_stage(root / edit.path, edit, access.get(edit.path)) for edit in edits]
        for edit, by_renaming in zip(edits, ways, strict=True):
            started += 1
            _commit(root / edit.path, edit.after, by_renaming)
    except BaseException as error:
        remove_spares(targets)
        _roll_back(root, edits[:started], access)
        remove_if_empty(folders)
        if isinstance(error, PermissionError) and sys.platform == "win32" and started:
            raise InputError(
                Text(
                    "cannot change `{path}`, which may be open in another program: {reason}; nothing was "
                    "changed",
                    path=targets[started - 1],
                    reason=error.strerror,
                )
            ) from error
        if isinstance(error, OSError):
            raise unchanged(error, root) from error
        raise
