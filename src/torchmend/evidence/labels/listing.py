"""Lists the files of a data set as a stream, so that memory does not grow with their number."""

import os
from collections.abc import Iterator
from pathlib import Path

from torchmend.evidence.encoding import binary_kind
from torchmend.evidence.labels.pairing import image_folders
from torchmend.evidence.links import is_linked_folder
from torchmend.model.errors import InputError, cannot_read
from torchmend.model.labels import UNFINISHED_REPAIR
from torchmend.model.text import Text

MAX_ENTRIES = 10_000_000
MAX_DEPTH = 32
_NOTES = 10


class UnreadableError(InputError):
    """One file cannot be used. The scan goes on."""


def is_within(path: str, folder: str) -> bool:
    inner, outer = (os.path.normcase(os.path.realpath(name)) for name in (path, folder))
    return inner == outer or inner.startswith(os.path.join(outer, ""))


def require_file(path: str, limit: int) -> None:
    """Refuses anything but a regular file within the limit. Opening a pipe would block."""
    if not os.path.isfile(path):
        linked = os.path.islink(path) and not os.path.exists(path)
        raise UnreadableError(Text("a link that leads nowhere") if linked else Text("not a regular file"))
    if os.path.getsize(path) > limit:
        raise UnreadableError(Text("larger than the limit of {size} MiB", size=limit >> 20))


def read_bytes(path: str, limit: int) -> bytes:
    try:
        require_file(path, limit)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UnreadableError(error.strerror or str(error)) from error


def read_text(path: str, limit: int) -> bytes:
    """Reads a file's bytes, and refuses it if it is not text."""
    if kind := binary_kind(data := read_bytes(path, limit)):
        raise UnreadableError(kind)
    return data


def _unfinished(folder: str) -> InputError:
    return InputError(
        Text("`{path}` holds a repair that was cut short; remove it and repair again", path=folder)
    )


class Listing:
    """Data sets are often made of links, so links are followed, but to each folder only once."""

    def __init__(self, root: str, *, skip_images: bool = False, skip: str | None = None) -> None:
        self.root = root
        self.notes: list[str] = []
        self._skip_images = skip_images
        self._skip = skip and os.path.realpath(skip)

    def _note(self, note: Text) -> None:
        if note not in self.notes and len(self.notes) < _NOTES:
            self.notes.append(note)

    def _enters(self, folder: str, depth: int, followed: list[str]) -> bool:
        if os.path.realpath(folder) == self._skip:
            return False
        if depth > MAX_DEPTH:
            self._note(Text("`{path}` was not read: it lies too deep", path=folder))
            return False
        if is_linked_folder(folder):
            target = os.path.join(os.path.realpath(folder), "")
            if any(target.startswith(other) or other.startswith(target) for other in followed):
                self._note(Text("the link `{path}` was not followed: it leads back", path=folder))
                return False
            followed.append(target)
        return True

    def __iter__(self) -> Iterator[str]:
        if not os.path.isdir(self.root):
            yield self.root
            return
        for outer in Path(os.path.realpath(self.root)).parents:
            if os.path.lexists(outer / UNFINISHED_REPAIR):
                raise _unfinished(str(outer))
        stack, followed, seen = [(self.root, 0)], [os.path.join(os.path.realpath(self.root), "")], 0
        while stack:
            folder, depth = stack.pop()
            names = []
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if (seen := seen + 1) > MAX_ENTRIES:
                            raise InputError(
                                Text(
                                    "`{path}` has over {count} entries; name a folder inside it",
                                    path=self.root,
                                    count=f"{MAX_ENTRIES:,}",
                                )
                            )
                        if entry.name == UNFINISHED_REPAIR:
                            raise _unfinished(folder)
                        if entry.name.startswith(".") or entry.name == "__MACOSX":
                            continue
                        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                            names.append(entry.name)
                        else:
                            yield entry.path
            except OSError as error:
                if not depth:
                    raise cannot_read(folder, error) from error
                self._note(Text("`{path}` was not read: {reason}", path=folder, reason=error.strerror))
            images = image_folders(names) if self._skip_images else set()
            for name in sorted(names, reverse=True):
                path = os.path.join(folder, name)
                if name in images:
                    self._note(Text("`{path}` was taken for the images", path=path))
                elif self._enters(path, depth + 1, followed):
                    stack.append((path, depth + 1))
