"""Files of another user or group, which the kernel will not copy into a user's overlay.

A user namespace knows one user and one group. So the folders of others, such as a laboratory's shared
project, get their twins in the upper layer before it is mounted.
"""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import PurePath

from torchmend.launch.sandbox.changes import is_folder, status_of

_NEAR, _ELSEWHERE = 20_000, 3000  # entries to look at: beneath the job's own folders, and from the root
_SYSTEM = ("/usr", "/etc", "/lib", "/lib64", "/boot", "/proc", "/sys", "/dev", "/run", "/snap", "/var/lib")


@cache
def _known(table: str) -> list[range]:
    with open(f"/proc/self/{table}") as file:
        return [range(int(first), int(first) + int(count)) for first, _, count in map(str.split, file)]


def all_are_known() -> bool:
    return all(sum(map(len, _known(table))) >= 2**32 - 1 for table in ("uid_map", "gid_map"))


def is_foreign(status: os.stat_result) -> bool:
    """Where the user is `nobody`, an unknown owner cannot be told from them, so that id counts too."""
    return not all_are_known() and not all(
        number != 65534 and any(number in ids for ids in _known(table))
        for number, table in ((status.st_uid, "uid_map"), (status.st_gid, "gid_map"))
    )


def take_after(twin: str, real: str) -> None:
    """Gives `twin` the owner, times and mode of `real`, or else the access that the user has to it."""
    status = os.stat(real)
    mode = stat.S_IMODE(status.st_mode)
    if is_foreign(status):
        mode = mode & ~0o700 | sum(bit << 6 for bit in (os.R_OK, os.W_OK, os.X_OK) if os.access(real, bit))
    else:
        os.chown(twin, status.st_uid, status.st_gid)
    os.chmod(twin, mode)
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))


def _folders(starts: Iterable[str], budget: int, *, only_foreign: bool) -> Iterator[tuple[str, bool]]:
    """Folders, the shallowest first, and whether each is foreign."""
    pending = deque(starts)
    while pending and budget > 0:
        folder = pending.popleft()
        if not (status := status_of(folder)) or not is_folder(status) or folder in _SYSTEM:
            continue
        yield folder, is_foreign(status)
        if is_foreign(status) or not only_foreign:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                some = list(islice(entries, budget // 10 + 1))  # one data set must not use it all up
                pending += (one.path for one in some if one.is_dir(follow_symlinks=False))
                budget -= len(some)


def in_the_way(near: Iterable[str], also: Iterable[str]) -> set[str]:
    """The folders that need a twin for the user to write beneath `near`, in `also`, or near the root."""
    if all_are_known():
        return set()
    wanted = {*near, *also}
    wanted |= {folder for folder, foreign in _folders(near, _NEAR, only_foreign=False) if foreign}
    wanted |= {one for one, _ in _folders(["/"], _ELSEWHERE, only_foreign=True) if os.access(one, os.W_OK)}
    folders = {str(one) for path in wanted for one in (PurePath(path), *PurePath(path).parents)}
    return {folder for folder in folders if is_folder(status_of(folder))}
