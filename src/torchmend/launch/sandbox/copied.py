"""Where there is no overlay: the job works in a copy of its folder, and Landlock refuses writes elsewhere.

Landlock does not cover modes, owners and times, and cannot tell a new file from an old one in shared memory,
which must take new ones. The keeper answers for those.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import PurePath

from torchmend.launch.interpreter import is_python
from torchmend.launch.sandbox import downloads, kernel, pythons
from torchmend.launch.sandbox.changes import differences, is_folder, names_in, status_of
from torchmend.launch.sandbox.layer import Layer, Order
from torchmend.launch.sandbox.writes import Write, lies_in, would_succeed
from torchmend.model.rehearsal import Change

_PROJECT_BYTES, _CACHE_BYTES, _MOST_ENTRIES, _WIDEST = 2 << 30, 64 << 20, 20_000, 2000
_BUILD_CACHES = ("TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR", "MPLCONFIGDIR")


def _is_installed(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, sign)) for sign in ("pyvenv.cfg", "conda-meta"))


def _link_entries(real: str, twin: str) -> None:
    for name in names_in(real):
        if not os.path.lexists(link := os.path.join(twin, name)):
            os.symlink(os.path.join(real, name), link)


class Copied(Layer):
    watches_writes = needs_listener = True

    def __init__(self, order: Order) -> None:
        super().__init__(order)
        self._started, self._folder = time.time(), order.folder
        self._shared_memory = os.path.realpath("/dev/shm")
        self._made: set[str] = set()  # by the job, in shared memory
        if os.statvfs(order.scratch).f_flag & os.ST_NOEXEC:
            raise OSError("programs cannot run from the temporary folder")
        streams = [one for one in (1, 2) if stat.S_ISREG(os.fstat(one).st_mode)]
        self._rules = kernel.landlock_rules([order.scratch, "/dev", "/proc", self._shared_memory], streams)
        self.prefix = os.path.join(order.scratch, "copy")
        homes = {
            name: one for name, one in downloads.homes(order.env).items() if not lies_in(order.folder, one)
        }
        wanted = {order.folder, *homes.values()}
        self._copied = [one for one in wanted if not any(lies_in(one, other) for other in wanted - {one})]
        for folder in self._copied:
            os.makedirs(self.prefix + folder)
            self._copy(folder, _PROJECT_BYTES if folder == order.folder else _CACHE_BYTES)
        self._parents = {str(one) for folder in self._copied for one in PurePath(folder).parents}
        for parent in self._parents:
            _link_entries(parent, self.prefix + parent)  # so that `../data` is found
        self._redirect()
        order.env |= {name: self.prefix + folder for name, folder in homes.items()}

    def _copy(self, top: str, room: int) -> None:
        """Data sets, environments and the largest files become links, which can be read and not written."""
        files, pending, entries = [], deque([top]), 0
        while pending:
            names = names_in(folder := pending.popleft())
            if folder != top:
                is_vast = len(names) > _WIDEST or entries > _MOST_ENTRIES
                if is_vast or _is_installed(folder) or folder == self.order.scratch:
                    os.symlink(folder, self.prefix + folder)
                    continue
                os.mkdir(self.prefix + folder)
            entries += len(names)
            for path in (os.path.join(folder, name) for name in names):
                if is_folder(status := status_of(path)):
                    pending.append(path)
                elif status and stat.S_ISLNK(status.st_mode):
                    os.symlink(self._link_target(path), self.prefix + path)
                elif status and stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                    files.append((status.st_size, path))
                elif status:
                    os.symlink(path, self.prefix + path)
        room = min(room, shutil.disk_usage(self.prefix).free // 2)
        for size, path in sorted(files):
            room -= size
            (shutil.copy2 if room >= 0 else os.symlink)(path, self.prefix + path)

    def _link_target(self, link: str) -> str:
        return self._moved(os.readlink(link))

    def _moved(self, text: str) -> str:
        """`text`, with each path into the working folder leading into the copy."""
        pattern = rf"""(?<![^\s=:"']){re.escape(self._folder)}(?![^/\s:"'])"""
        return re.sub(pattern, lambda match: self.prefix + match[0], text)

    def _redirect(self) -> None:
        order = self.order
        pythons.stand_in_front(order)
        order.command = [word if is_python(word) else self._moved(word) for word in order.command]
        order.env = {
            name: value if name == "PATH" or order.scratch in value else self._moved(value)
            for name, value in order.env.items()
        }
        os.mkdir(temporary := os.path.join(order.scratch, "tmp"))
        if "TMPDIR" in order.env:  # a batch job may have put its data there
            _link_entries(tempfile.gettempdir(), temporary)
        order.env |= {"TMPDIR": temporary, "PWD": self.prefix + self._folder}
        order.env |= {name: os.path.join(order.scratch, name) for name in _BUILD_CACHES}
        os.chdir(self.prefix + self._folder)

    def bind_thread(self) -> None:
        kernel.landlock(self._rules)

    def before_write(self, write: Write) -> bool:
        action, path = write
        if lies_in(path, self.order.scratch) or not would_succeed(write):
            return True
        if lies_in(path, self._shared_memory):
            if not os.path.lexists(path):
                self._made.add(path)
            return path in self._made
        status = status_of(path)
        return action == "write" and status is not None and not stat.S_ISREG(status.st_mode)

    def finish(self) -> Iterator[Change]:
        for path in sorted(self._made, reverse=True):
            with contextlib.suppress(OSError):
                (os.rmdir if is_folder(status_of(path)) else os.unlink)(path)
        found: list[Change] = []
        for folder in (apart := {*self._copied, *self._parents}):
            copy = self.prefix + folder
            found += differences(
                folder, seen=copy, real=folder, written=copy, since=self._started, apart=apart
            )
        changes = (one for one in found if not self._is_moved_link(one.path))
        return downloads.keep(changes, self.order.caches, seen=self.prefix, real="")

    def _is_moved_link(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return os.readlink(self.prefix + path) == self._link_target(path)
        return False
