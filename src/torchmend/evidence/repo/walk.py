"""Lists and reads the files of a repository, within limits, and never outside it."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from torchmend.evidence.encoding import binary_kind, lines_of
from torchmend.evidence.links import is_linked_folder
from torchmend.model import notebook
from torchmend.model.errors import InputError, cannot_read
from torchmend.model.text import Text

MAX_ENTRIES = 200_000
MAX_FOLDER_ENTRIES = 3_000  # a subfolder with more is a data set
MAX_DEPTH = 12
MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 128 << 20
_MOST_NOTES = 10

_NEVER_SOURCE = frozenset(
    {"__pycache__", "node_modules", "site-packages", "dist-packages", "wandb", "work_dirs", "__MACOSX"}
)
_TRAINER = re.compile(r"(?i)(?:\w*train\w*|main\w*|run\w*|fine_?tun\w*)\.py")
_MARKS_OF_AN_ENVIRONMENT = frozenset({"pyvenv.cfg", "conda-meta"})


def _is_generated(name: str, parent: str) -> bool:
    """setuptools leaves stale copies of the source under build/lib.* and build/temp.*."""
    if parent == "build" and name.partition(".")[0] in ("lib", "temp", "bdist"):
        return True
    return name in _NEVER_SOURCE or name.endswith((".egg-info", ".egg", ".dist-info"))


@dataclass
class Tree:
    """A repository's files, shallowest first. `notes` gathers whatever had to be left out."""

    root: Path
    files: list[PurePosixPath] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ignored: list[PurePosixPath] = field(default_factory=list)
    linked: list[PurePosixPath] = field(default_factory=list)  # links that were not followed
    started: Sequence[PurePosixPath] = ()  # what the user's command starts, if that is known
    _bytes_read: int = 0
    _scripts: dict[PurePosixPath, str | None] = field(default_factory=dict)  # of the notebooks

    @cached_property
    def _has_a_trainer(self) -> bool:
        return any(len(path.parts) <= 3 and _TRAINER.fullmatch(path.name) for path in self.files)

    def is_side_notebook(self, path: PurePosixPath) -> bool:
        """Beside a training script, a notebook is a demo unless it is started or is named for training."""
        if path.suffix != notebook.SUFFIX or path in self.started:
            return False
        return bool(self.started) or (self._has_a_trainer and not re.search("(?i)train|fine.?tun", path.stem))

    def _script(self, path: PurePosixPath, data: bytes) -> str | None:
        try:
            return notebook.script_in(data)
        except ValueError as error:
            self.notes.append(Text("`{path}` was not read: {reason}", path=path, reason=error.args[0]))
            return None

    def holds(self, path: PurePosixPath) -> bool:
        """Tells whether there is such a regular file. It is meant for hidden ones, which are not listed."""
        return not os.path.islink(self.root / path) and os.path.isfile(self.root / path)  # noqa: PTH113, PTH114

    def read(self, path: PurePosixPath) -> str | None:
        """Returns the text with `\\n` line ends, whatever its encoding, or None if it cannot be read.

        A notebook gives its script.
        """
        if path in self._scripts:
            return self._scripts[path]
        is_notebook = path.suffix == notebook.SUFFIX
        if self._bytes_read > MAX_TOTAL_BYTES:
            return None
        try:
            with (self.root / path).open("rb") as file:
                data = file.read((notebook.MAX_BYTES if is_notebook else MAX_FILE_BYTES) + 1)
        except OSError as error:
            self.notes.append(Text("`{path}` was not read: {reason}", path=path, reason=error.strerror))
            return None
        if is_notebook:
            script = self._scripts[path] = self._script(path, data)
            self._bytes_read += max(len(script or ""), len(data) >> 4)  # Its pictures cost little.
            return script
        self._bytes_read += len(data)
        if self._bytes_read > MAX_TOTAL_BYTES:
            self.notes.append(Text("reading stopped at `{path}`, after 128 MiB of text", path=path))
        elif len(data) > MAX_FILE_BYTES:
            self.notes.append(Text("`{path}` was not read: it is larger than 1 MiB", path=path))
        elif kind := binary_kind(data):
            self.notes.append(Text("`{path}` was not read: it is {kind}", path=path, kind=kind))
        else:
            return "\n".join(lines_of(data))
        return None

    def left_out(self) -> tuple[str, ...]:
        """Returns the first few notes, and how many more there are."""
        notes = list(dict.fromkeys(self.notes))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [
                Text("{count} more files or folders were not read", count=len(notes) - _MOST_NOTES)
            ]
        return tuple(notes)

    def _is_own_file(self, entry: os.DirEntry[str]) -> bool:
        """Accepts a regular file, or a link to one in the repository. A pipe would block the reader."""
        try:
            inside = not entry.is_symlink() or Path(os.path.realpath(entry)).is_relative_to(self.root)
            return inside and entry.is_file()
        except OSError:
            return False

    def _entries(self, folder: PurePosixPath) -> list[os.DirEntry[str]]:
        limit = MAX_FOLDER_ENTRIES if folder.parts else MAX_ENTRIES
        try:
            with os.scandir(self.root / folder) as listing:
                entries = sorted(islice(listing, limit + 1), key=lambda entry: entry.name)
        except OSError as error:
            if not folder.parts:
                raise cannot_read(self.root, error) from error
            self.notes.append(Text("`{path}` was not read: {reason}", path=folder, reason=error.strerror))
            return []
        if not folder.parts:
            return entries
        if len(entries) > limit:
            self.notes.append(
                Text("`{path}` was taken for data: it has over {count} entries", path=folder, count=limit)
            )
            return []
        return [] if any(entry.name in _MARKS_OF_AN_ENVIRONMENT for entry in entries) else entries

    def _list(self, ignored: set[PurePosixPath]) -> Iterator[PurePosixPath]:
        queue, seen = deque([PurePosixPath()]), 0
        while queue:
            folder = queue.popleft()
            if seen > MAX_ENTRIES:
                self.notes.append(
                    Text("listing stopped at `{path}`, after {count} entries", path=folder, count=MAX_ENTRIES)
                )
                return
            for entry in self._entries(folder):
                seen += 1
                path = folder / entry.name
                if path in ignored or (entry.name.startswith(".") and entry.name != ".python-version"):
                    continue
                if not entry.is_dir(follow_symlinks=False) or is_linked_folder(entry.path):
                    if self._is_own_file(entry):
                        yield path
                    else:
                        self.linked.append(path)
                elif len(path.parts) > MAX_DEPTH:
                    self.notes.append(Text("`{path}` was not read: it lies too deep", path=path))
                elif not _is_generated(entry.name, folder.name):
                    queue.append(path)


def inside(root: Path, name: str) -> PurePosixPath:
    """Returns an ignored or silenced path, named from the repository or from the current folder."""
    for path in (root / name, Path(name)):
        real = Path(os.path.realpath(path))
        if os.path.lexists(real) and real != root and real.is_relative_to(root):
            return PurePosixPath(real.relative_to(root).as_posix())
    raise InputError(Text("cannot ignore `{path}`: the repository holds no such file or folder", path=name))


def walk(root: str | os.PathLike[str], ignore: Sequence[str] = ()) -> Tree:
    """Hidden entries, environments, build output and links to folders are passed over without a note."""
    if not os.path.lexists(root):
        raise InputError(Text("the repository `{path}` does not exist", path=root))
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises on some errors)
        raise InputError(Text("`{path}` is not a folder; name the repository's top folder", path=root))
    tree = Tree(Path(os.path.realpath(root)))
    tree.ignored = [inside(tree.root, name) for name in ignore]
    tree.files = list(tree._list(set(tree.ignored)))
    return tree
