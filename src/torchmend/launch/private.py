"""Makes folders and files that their owner alone can read, whatever the umask. No link is written through."""

import contextlib
import os
import tempfile
from pathlib import Path


def _restrict(path: Path, mode: int) -> None:
    with contextlib.suppress(OSError):  # some file systems have no modes
        path.chmod(mode)


def make_folder(path: Path) -> None:
    """Makes a folder and its parents. One that is there already keeps its mode."""
    if not path.is_dir():
        if path.parent != path:
            make_folder(path.parent)
        try:
            path.mkdir(0o700)
        except FileExistsError:  # the tasks of one step race for it
            if not path.is_dir():
                raise
        else:
            _restrict(path, 0o700)


def new_temporary_folder() -> Path:
    path = Path(tempfile.mkdtemp(prefix="torchmend-"))
    _restrict(path, 0o700)
    return path


def new_file(path: Path, text: str = "") -> None:
    """Raises FileExistsError if anything has that name, a link included."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        _restrict(path, 0o600)
        file.write(text)
