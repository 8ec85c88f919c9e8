"""Compares the files as the job left them with the real ones."""

import os
import stat
from collections.abc import Container, Iterator

from torchmend.model.rehearsal import Change


def names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def lies_in(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def created(seen: str, path: str) -> Iterator[Change]:
    """Returns everything at `seen`, which stands for `path`. A folder is named only if it is empty."""
    names = names_in(seen) if is_folder(status_of(seen)) else ()
    for name in sorted(names):
        yield from created(os.path.join(seen, name), os.path.join(path, name))
    if not names:
        yield Change("created", path)


def _is_same(seen: str, now: os.stat_result, real: str, before: os.stat_result) -> bool:
    if stat.S_ISLNK(now.st_mode) and stat.S_ISLNK(before.st_mode):
        return os.readlink(seen) == os.readlink(real)
    same_kind = stat.S_IFMT(now.st_mode) == stat.S_IFMT(before.st_mode)
    return same_kind and (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def differences(
    path: str, *, seen: str, real: str, written: str, since: float, apart: Container[str] = ()
) -> Iterator[Change]:
    """Yields the changes beneath the folder `path`, which the job has at `seen` and the user at `real`.

    Only what the folder `written` holds can differ. What others changed after `since` is not the job's.
    The entries in `apart` are passed over.
    """
    now, before = names_in(seen), names_in(real)
    for name in sorted(before - now):
        if (old := status_of(os.path.join(real, name))) and old.st_ctime < since:
            yield Change("removed", os.path.join(path, name))
    for name in sorted(now & names_in(written)):
        inner, own, theirs = (os.path.join(folder, name) for folder in (path, seen, real))
        new, old = status_of(own), status_of(theirs)
        if inner in apart:
            continue
        if old is None:
            yield from created(own, inner)
        elif is_folder(new) and is_folder(old):
            yield from differences(
                inner, seen=own, real=theirs, written=os.path.join(written, name), since=since
            )
        elif new and old.st_ctime < since and not _is_same(own, new, theirs, old):
            yield Change("changed", inner)
