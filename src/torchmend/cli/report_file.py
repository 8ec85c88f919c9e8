"""The file that `--report` names. It replaces nothing but an earlier report or an empty file."""

import errno
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from torchmend.model.errors import InputError
from torchmend.model.text import Text

_FIELDS = {"schema", "facts", "findings", "notes"}
_LARGEST = 256 << 20
_MOST_LINKS = 40
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<pid>\d+))/fd/(?P<number>\d+)")
_BETWEEN_WORDS = re.compile(r"""[\s=,;<>|&'"()]+""")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        if b"schema" not in file.read(4096).replace(b"\0", b""):  # PowerShell redirects to UTF-16
            return False
        file.seek(0)
        try:
            data = json.loads(file.read(_LARGEST))
        except (ValueError, RecursionError):
            return False
    match data:
        case {"runs": [{"tool": {"driver": {"name": "torchmend"}}}]}:  # SARIF
            return True
    return isinstance(data, dict) and data.keys() >= _FIELDS


def _descriptor(path: Path) -> int | None:
    """The open file of ours that a name such as /dev/stdout stands for. Opening it anew would empty a log."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if (match := _DESCRIPTOR.fullmatch(str(path))) and match["pid"] in (None, str(os.getpid())):
            return int(match["number"])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_named(path: Path, command: Sequence[str]) -> bool:
    words = {part for word in command for part in (word, word.partition("=")[2], *_BETWEEN_WORDS.split(word))}
    return any(Path(os.path.realpath(word)) == Path(os.path.realpath(path)) for word in words if word)


def _require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def _replace(path: Path, content: bytes) -> None:
    """Only the owner may read the new file, and no reader finds half of it."""
    descriptor, name = tempfile.mkstemp(prefix=".torchmend-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            with suppress(OSError, AttributeError):  # or root would take a user's report away
                earlier = path.stat()
                os.fchown(descriptor, earlier.st_uid, earlier.st_gid)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


class ReportFile:
    """Make it before the job starts, so that a bad path costs no run. That leaves nothing on the disk.

    With `new_folders`, the file's folder need not exist yet. Both steps raise InputError.
    """

    def __init__(self, name: str, command: Sequence[str] = (), *, new_folders: bool = False) -> None:
        self._name, self._new_folders = name, new_folders
        with self._worded():
            self._path = Path(name).absolute()
            self._descriptor = _descriptor(self._path)
            if self._descriptor is not None:
                os.write(self._descriptor, b"")
                return
            if not name or name.endswith(("/", os.sep)):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            self._may_be_empty = self._path.suffix != ".py"  # an empty `__init__.py` is a script too
            found = self._found()
            self._may_be_empty = found == "empty"  # one that appears later is the job's
            if found in ("nothing", "empty") and _is_named(self._path, command):
                raise InputError(Text("the command uses `{path}` too; give --report another name", path=name))
            if found != "nothing":
                _require_writable(self._path)
                return
            folders = self._path.parents if new_folders else ()
            folder = next((one for one in folders if os.path.lexists(one)), self._path.parent)
            tempfile.TemporaryFile(dir=folder).close()

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = Text("cannot write `{path}`: {reason}", path=self._name, reason=error.strerror)
            raise InputError(message) from None

    def _found(self) -> str:
        """What is there now: `nothing`, a `stream`, an `empty` file or a `report`. Refuses all else."""
        try:
            self._path.lstat()
        except FileNotFoundError:
            return "nothing"
        if self._path.exists():
            status = self._path.stat()
            if stat.S_ISDIR(status.st_mode):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
                return "stream"
            if stat.S_ISREG(status.st_mode):
                if not status.st_size and self._may_be_empty and not self._path.is_symlink():
                    return "empty"
                if _is_report(self._path):
                    return "report"
        raise InputError(
            Text(
                "`{path}` exists and is not a torchmend report, so it was left as it is; give --report "
                "another name",
                path=self._name,
            )
        )

    def write(self, text: str) -> None:
        """Looks at the place again, since the job may have put a file of its own there."""
        content = text.encode()
        with self._worded():
            if self._descriptor is not None:
                with os.fdopen(self._descriptor, "wb", closefd=False) as stream:
                    stream.write(content)
                return
            found = self._found()
            if found == "stream":
                self._path.write_bytes(content)
                return
            if self._new_folders:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                _replace(self._path.resolve(), content)
            except OSError as error:
                # A file that is mounted into a container, or lies in another's folder, cannot be swapped.
                if found == "nothing" or error.errno not in (
                    errno.EBUSY,
                    errno.EACCES,
                    errno.EPERM,
                    errno.EROFS,
                ):
                    raise
                with suppress(OSError):
                    self._path.chmod(0o600)
                self._path.write_bytes(content)
