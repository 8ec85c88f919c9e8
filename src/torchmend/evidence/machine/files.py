"""File access that takes a missing, forbidden or special file as an absent one."""

import os
import sys
from pathlib import Path

_PROGRAMS_ON_WINDOWS = (".com", ".exe", ".bat", ".cmd")


def is_file(path: Path | str) -> bool:
    """Returns False also where `Path.is_file` raises: in a forbidden folder, or for too long a name."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: Path | str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def text_of(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace") if is_file(path) else ""
    except OSError:
        return ""


def names_in(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - names alone, for thousands of entries
    except (OSError, ValueError):
        return []


def search_path(variable: str) -> list[str]:
    folders = os.environ.get(variable, "").split(os.pathsep)
    return [folder.strip('"') if sys.platform == "win32" else folder for folder in folders if folder]


def has_folder(name: str) -> bool:
    return "/" in name or os.sep in name


def which(program: str, *more_folders: str) -> str | None:
    """Looks on PATH and then in `more_folders`. Unlike Windows, never in the current folder."""
    names = [program]
    if sys.platform == "win32" and not program.lower().endswith(_PROGRAMS_ON_WINDOWS):
        names = [program + ending for ending in _PROGRAMS_ON_WINDOWS]
    folders = [""] if has_folder(program) else [*search_path("PATH"), *more_folders]
    paths = (Path(folder, name) for folder in folders for name in names)
    return next((str(path.absolute()) for path in paths if is_file(path) and os.access(path, os.X_OK)), None)
