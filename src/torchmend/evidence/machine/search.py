"""Finds the shared libraries and CUDA sources under a folder, in bounded time."""

import os
import re
from collections import deque
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages", "CMakeFiles"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_CODE = (".py", ".cu", ".cpp", ".h", ".so", ".pyd", ".dll")
_VERSIONED = re.compile(r"\.so(?:\.\d+)+$")
_MOST_FOLDERS = 30_000
_DATA_FOLDER = 1_000  # so many entries without one source file or library make a folder of data


class Found(NamedTuple):
    libraries: list[Path]
    cuda_sources: list[Path]
    complete: bool


def search(root: Path, *, windows: bool, leave: Container[str] = ()) -> Found:
    """Shallow folders come first. `leave` names folders directly under `root`.

    Links to folders are followed only there: deeper ones lead to data sets, or in circles.
    """
    endings = (".pyd", ".dll") if windows else (".so",)
    libraries, sources = [], []
    queue = deque([str(root)])
    for visited in range(_MOST_FOLDERS):
        if not queue:
            break
        entries = _entries(queue.popleft(), is_root=not visited)
        for entry in entries:
            name = entry.name
            try:
                if entry.is_dir(follow_symlinks=not visited):
                    skipped = name in _SKIPPED or name.startswith(".") or name.endswith("-info")
                    if not skipped and (visited or name not in leave):
                        queue.append(entry.path)
                elif name.endswith(".cu"):
                    sources.append(Path(entry.path))
                elif (
                    name.endswith(endings) or (".so." in name and _VERSIONED.search(name))
                ) and entry.is_file():
                    libraries.append(Path(entry.path))
            except OSError:  # a link that leads to itself
                continue
    return Found(sorted(libraries), sorted(sources), not queue)


def _entries(folder: str, *, is_root: bool) -> list[os.DirEntry[str]]:
    """Lists a folder, unless it is another environment, holds a data set, or cannot be read."""
    entries: list[os.DirEntry[str]] = []
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                entries.append(entry)
                if is_root:
                    continue
                if entry.name in _ENVIRONMENT_MARKS:
                    return []
                if len(entries) == _DATA_FOLDER and not any(one.name.endswith(_CODE) for one in entries):
                    return []
    except OSError:
        return []
    return entries
