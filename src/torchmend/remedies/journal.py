"""The records under `.torchmend/` from which an apply is undone.

A record is `undo-N.draft` while it is written, `undo-N.unfinished` while files change in either direction,
and `undo-N.json` in between. It may have come with a cloned repository, so nothing in it is taken on trust.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies import swap

FOLDER = ".torchmend"
_NAME = re.compile(r"undo-([1-9][0-9]{0,17})\.(draft|unfinished|json|patch)")
_IGNORE_ALL = b"*\n"

Ending = Literal["draft", "unfinished", "json", "patch"]


@dataclass(frozen=True)
class Record:
    edits: tuple[Edit, ...] = ()
    access: tuple[swap.Access | None, ...] = ()  # of each file before its edit
    folders: tuple[str, ...] = ()  # the folders that the apply made
    packages: str = ""  # the folder in an environment from which its packages are put back


_Id = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class _File(msgspec.Struct):
    path: str
    before: bytes | None
    after: bytes | None
    access: tuple[_Id, _Id, _Id] | None  # the mode, the owner and the group


class _Saved(msgspec.Struct):
    undo: Literal[1]  # the version of the format
    files: list[_File]
    folders: tuple[str, ...]
    packages: str = ""


def _encoded(record: Record) -> bytes:
    """`json` writes the text, as msgspec refuses the lone surrogates that stand for odd bytes in a path."""
    files = [
        _File(edit.path, edit.before, edit.after, (who.mode, who.uid, who.gid) if who else None)
        for edit, who in zip(record.edits, record.access, strict=True)
    ]
    return json.dumps(
        msgspec.to_builtins(_Saved(1, files, record.folders, record.packages)), indent=1
    ).encode()


def _decoded(data: bytes) -> Record:
    saved = msgspec.convert(json.loads(data), _Saved)
    paths = {one.path for one in saved.files}
    if (
        len(paths) < len(saved.files)
        or any(b"\0" in os.fsencode(path) or {"", "."} & set(path.split("/")) for path in paths)
        or not all(any(path.startswith(f"{folder}/") for path in paths) for folder in saved.folders)
    ):
        raise ValueError(paths)
    edits = tuple(Edit(one.path, one.before, one.after) for one in saved.files)
    # A record never grants set-user-id.
    access = tuple(one.access and swap.Access(one.access[0] & 0o777, *one.access[1:]) for one in saved.files)
    return Record(edits, access, saved.folders, saved.packages)


@dataclass(frozen=True, order=True)
class Entry:
    """One of the files in the folder."""

    number: int
    ending: Ending
    root: Path

    @property
    def name(self) -> str:
        return f"{FOLDER}/undo-{self.number}.{self.ending}"

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def patch(self) -> Entry:
        return replace(self, ending="patch")

    def moved(self, ending: Ending) -> Entry:
        entry = replace(self, ending=ending)
        swap.patiently(lambda: self.path.replace(entry.path))
        return entry

    def read(self) -> Record:
        if self.ending == "draft":  # no file changes before the record is whole
            return Record()
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            if self.path.is_file() and not self.path.is_symlink():
                return _decoded(self.path.read_bytes())
        raise InputError(
            Text("`{path}` is not a record that this torchmend can read; nothing was changed", path=self.path)
        )

    def discard(self) -> None:
        """The record goes last, so that an interrupted undo is found again."""
        swap.remove_spares([self.patch.path])
        self.patch.path.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        tidy(self.root)


def _is_own_folder(folder: Path) -> bool:
    return folder.is_dir() and Path(os.path.realpath(folder)) == folder  # a Windows junction is a link too


def entries(root: Path) -> list[Entry]:
    """Lists the folder's files, the oldest first. `root` is a real path."""
    if not _is_own_folder(root / FOLDER):
        return []
    found: list[Any] = [_NAME.fullmatch(path.name) for path in (root / FOLDER).iterdir()]
    return sorted(Entry(int(match[1]), match[2], root) for match in found if match)


def records(root: Path) -> list[Entry]:
    return [entry for entry in entries(root) if entry.ending != "patch"]


def begin(root: Path, record: Record) -> Entry:
    """Stores `record` as unfinished. It holds whole files, so it is hidden from other users and from git."""
    folder = root / FOLDER
    if os.path.lexists(folder) and not _is_own_folder(folder):
        raise InputError(Text("`{path}` is a link or a file, not a folder; nothing was changed", path=folder))
    entry = Entry(max((one.number for one in entries(root)), default=0) + 1, "draft", root)
    try:
        if not folder.exists():
            swap.make_folder(folder)
        with suppress(FileExistsError):
            swap.write_new(folder / ".gitignore", _IGNORE_ALL)
        swap.write_new(entry.path, _encoded(record), mode=0o600)
        return entry.moved("unfinished")
    except BaseException:
        with suppress(OSError):
            entry.discard()
        raise


def tidy(root: Path) -> None:
    """Takes the folder away once it holds nothing but our `.gitignore`."""
    folder = root / FOLDER
    ignore = folder / ".gitignore"
    with suppress(OSError):
        if _is_own_folder(folder):
            if list(folder.iterdir()) == [ignore] and ignore.is_file() and ignore.read_bytes() in _IGNORE_ALL:
                ignore.unlink()
            folder.rmdir()
