"""The records under `.torchmend/` from which an apply is undone.

A record is `undo-N.draft` while it is written, `undo-N.unfinished` while files change in either direction,
and `undo-N.json` in between. It may have come with a cloned repository, so nothing in it is taken on trust.
"""

from __future__ import annotations

import json
import os
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies import swap

FOLDER = ".torchmend"
_FORMAT = 1
_NAME = re.compile(r"undo-([1-9][0-9]{0,17})\.(draft|unfinished|json|patch)")
_IGNORE_ALL = b"*\n"

Ending = Literal["draft", "unfinished", "json", "patch"]


@dataclass(frozen=True)
class Record:
    edits: tuple[Edit, ...] = ()
    access: tuple[swap.Access | None, ...] = ()  # of each file before its edit
    folders: tuple[str, ...] = ()  # that the apply made


def _encoded(record: Record) -> bytes:
    files = [
        {
            "path": edit.path,
            "before": None if edit.before is None else b64encode(edit.before).decode(),
            "after": None if edit.after is None else b64encode(edit.after).decode(),
            "access": access and [access.mode, access.uid, access.gid],
        }
        for edit, access in zip(record.edits, record.access, strict=True)
    ]
    return json.dumps({"undo": _FORMAT, "files": files, "folders": record.folders}, indent=1).encode()


def _path(value: object) -> str:
    if not isinstance(value, str) or b"\0" in os.fsencode(value) or {"", "."} & set(value.split("/")):
        raise ValueError(value)
    return value


def _access(numbers: list[int] | None) -> swap.Access | None:
    if numbers is None:
        return None
    if not all(isinstance(number, int) and 0 <= number < 1 << 32 for number in numbers):
        raise ValueError(numbers)
    mode, uid, gid = numbers
    return swap.Access(mode & 0o777, uid, gid)  # never set-user-id


def _decoded(data: dict[str, Any]) -> Record:
    def content(text: str | None) -> bytes | None:
        return None if text is None else b64decode(text, validate=True)

    files = data["files"]
    edits = tuple(Edit(_path(one["path"]), content(one["before"]), content(one["after"])) for one in files)
    folders = tuple(map(_path, data["folders"]))
    if (
        data["undo"] != _FORMAT
        or len({edit.path for edit in edits}) < len(edits)
        or not all(any(edit.path.startswith(f"{folder}/") for edit in edits) for folder in folders)
    ):
        raise ValueError(data)
    return Record(edits, tuple(_access(one["access"]) for one in files), folders)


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
        self.path.replace((entry := replace(self, ending=ending)).path)
        return entry

    def read(self) -> Record:
        if self.ending == "draft":  # no file changes before the record is whole
            return Record()
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            if self.path.is_file() and not self.path.is_symlink():
                return _decoded(json.loads(self.path.read_bytes()))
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
    """The oldest first. `root` is a real path."""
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
