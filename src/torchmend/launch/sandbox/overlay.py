"""Shows the job every file of the machine at its own path, through overlays that take the writes.

In a user namespace the kernel will not overlay a folder that has a mount beneath it. Such a folder, the
root first of all, is rebuilt in the scratch space, and each of its entries is mounted by itself.
"""

import contextlib
import errno
import itertools
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import PurePath

from torchmend.launch.sandbox import downloads, kernel, owners, pythons
from torchmend.launch.sandbox.changes import differences, is_folder, lies_in, names_in, status_of
from torchmend.launch.sandbox.layer import Layer, Order
from torchmend.launch.sandbox.writes import Write, would_succeed
from torchmend.model.rehearsal import Change

_SHARED = "/.torchmend"  # out of reach of `rm -rf /tmp/*`
_AS_THEY_ARE = ("/proc", "/sys", "/dev")
_NOT_THE_USERS = ("/run", "/snap", "/var/lib", "/boot", "/efi")
_SHARED_MEMORY = "/dev/shm"
# A socket does not work through an overlay, which keeps Docker and Slurm from acting for the job.
# These only look up the names of users and hosts.
_NAME_SERVICES = ("/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes")


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        points = [line.split()[4] for line in file]
    return {
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), one)) for one in points
    }


def _mount_overlay(target: str, options: str, **folders: str) -> None:
    opened = {name: os.open(folder, os.O_PATH) for name, folder in folders.items()}
    try:
        named = ",".join(f"{name}={kernel.through(one)}" for name, one in opened.items())
        kernel.mount("overlay", target, named + options)
    finally:
        for one in opened.values():
            os.close(one)


def _try_overlay(store: str, options: str) -> None:
    """Some file systems take an upper layer, and then cannot record that a folder was emptied."""
    trial = tempfile.mkdtemp(dir=store)
    for folder in ("lower/old/inner", "upper", "work", "view"):
        os.makedirs(f"{trial}/{folder}")
    view = f"{trial}/view"
    _mount_overlay(
        view, options, lowerdir=f"{trial}/lower", upperdir=f"{trial}/upper", workdir=f"{trial}/work"
    )
    try:
        shutil.rmtree(f"{view}/old")
        os.mkdir(f"{view}/old")
    finally:
        kernel.unmount(view)


def _working_options(store: str) -> str:
    """In a container the temporary folder is an overlay itself, and then memory takes the writes."""
    failure = OSError()
    for in_memory in (False, True):
        if in_memory:
            kernel.mount("tmpfs", store)
        for options in (",userxattr,volatile", ""):  # the second is for Ubuntu's kernels before 5.11
            try:
                _try_overlay(store, options)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                failure = error
            else:
                return options
    raise failure


class Overlay(Layer):
    watches_writes = True

    def __init__(self, order: Order) -> None:
        super().__init__(order)
        self._started = time.time()
        kernel.own_mounts()
        self._beneath = os.open("/", os.O_PATH)  # leads to the real files after the chroot
        self._store = os.path.join(order.scratch, "layer")
        os.mkdir(self._store)
        self._root = os.path.join(self._store, "root")
        self._numbers = itertools.count()
        self._uppers: dict[str, str] = {}
        self._rebuilt: list[str] = []
        self._pinned: set[str] = set()  # mount points of ours, which the real machine does not have
        self._read_only: set[str] = set()  # what the user may write, and no overlay would take
        self._prepared: set[str] = set()
        self._mounts = _mount_points()
        self._above_mounts = {str(one) for point in self._mounts for one in PurePath(point).parents}
        self._options = _working_options(self._store)
        named = [os.path.realpath(word.rpartition("=")[2]) for word in order.command]
        self._twins = owners.in_the_way(
            [order.folder, *filter(os.path.isdir, named)],
            [*named, *order.caches, os.path.realpath(os.path.expanduser("~"))],
        )
        self._build()
        if any(lies_in(order.folder, one) for one in self._read_only):
            raise OSError("the working folder's file system takes no overlay")
        os.chroot(self._root)
        os.chdir(order.folder)
        order.env = {name: value.replace(order.shared, _SHARED) for name, value in order.env.items()}
        for program in pythons.likely_programs(order):
            self.before_program(program)

    def _build(self) -> None:
        os.mkdir(self._root)
        kernel.bind(self._root, self._root)
        os.mkdir(self._root + _SHARED)
        kernel.bind(self.order.shared, self._root + _SHARED)
        self._rebuild("/")
        memory = os.path.join(self._store, "memory")
        os.mkdir(memory)
        kernel.mount("tmpfs", memory)
        if os.path.isdir(_SHARED_MEMORY) and not os.path.islink(_SHARED_MEMORY):
            self._show(_SHARED_MEMORY, memory)
        for folder in filter(os.path.isdir, _NAME_SERVICES):
            with contextlib.suppress(OSError):
                kernel.bind_read_only(folder, self._root + os.path.realpath(folder))

    def _rebuild(self, folder: str) -> None:
        self._rebuilt.append(folder)
        for name in names_in(folder) | {
            PurePath(one).name
            for one in (*self._twins, *self._mounts)
            if os.path.dirname(one) == folder != one
        }:
            path = os.path.join(folder, name)
            status, target = status_of(path), self._root + path
            if status is None or path in (self.order.scratch, _SHARED):
                continue
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(path), target)
            elif is_folder(status):
                os.mkdir(target)
                try:
                    self._show(path, self._store)
                except (
                    OSError
                ):  # a job can do without the system's own odd mounts, but not without the user's
                    if not any(lies_in(path, one) for one in _NOT_THE_USERS):
                        raise
            elif not stat.S_ISSOCK(status.st_mode):
                os.mknod(target)
                with contextlib.suppress(OSError):
                    kernel.bind_read_only(path, target)
                    self._pinned.add(path)
        owners.take_after(self._root + folder, folder)

    def _show(self, folder: str, store: str) -> None:
        target = self._root + folder
        if folder in _AS_THEY_ARE:
            kernel.bind(folder, target, with_submounts=True)
        elif not os.access(folder, os.X_OK):
            os.chmod(target, 0)
        elif folder in self._above_mounts:
            if folder == _SHARED_MEMORY:  # the real one is in view there
                kernel.mount("tmpfs", target)
            self._rebuild(folder)
        elif os.statvfs(folder).f_flag & os.ST_RDONLY:
            kernel.bind_read_only(folder, target)
        else:
            try:
                self._overlay(folder, os.path.join(store, str(next(self._numbers))))
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                kernel.bind_read_only(folder, target)
                self._read_only.add(folder)
            if folder not in self._mounts:
                self._pinned.add(folder)

    def _overlay(self, folder: str, place: str) -> None:
        upper, scratch = f"{place}/upper", self.order.scratch
        os.makedirs(f"{place}/work")
        twins = {
            one
            for one in (folder, *self._twins, *map(str, PurePath(scratch).parents))
            if lies_in(one, folder)
        }
        for twin in twins:
            os.makedirs(upper + twin.removeprefix(folder), exist_ok=True)
        if lies_in(scratch, folder):  # a whiteout hides our own files from the job
            with contextlib.suppress(PermissionError):
                os.mknod(upper + scratch.removeprefix(folder), stat.S_IFCHR)
        for twin in twins:
            with contextlib.suppress(FileNotFoundError):  # another program has just removed it
                owners.take_after(upper + twin.removeprefix(folder), twin)
        _mount_overlay(
            self._root + folder, self._options, lowerdir=folder, upperdir=upper, workdir=f"{place}/work"
        )
        self._uppers[folder] = upper

    def _real(self, path: str) -> str:
        return kernel.through(self._beneath) + path

    def _take_over(self, path: str, empty: bool) -> None:
        """Puts a copy in the place of a mount point or a foreign file, so that the job can change it."""
        copy = os.path.join(os.path.dirname(path), f".torchmend-{next(self._numbers)}")
        if os.path.isdir(path):
            shutil.copytree(path, copy, symlinks=True)
        else:
            shutil.copyfile(os.devnull if empty else path, copy)
            owners.take_after(copy, path if path not in self._pinned else self._real(path))
        if path in self._pinned:
            kernel.unmount(path)
            self._pinned.remove(path)
            self._uppers.pop(path, None)
        os.replace(copy, path)

    def _is_held(self, path: str) -> bool:
        """Tells whether the job can change `path`. Asking for the same owner makes the overlay take it up."""
        try:
            os.lchown(path, -1, -1)
        except OSError as error:
            return error.errno != errno.EOVERFLOW
        return True

    def before_write(self, write: Write) -> bool:
        action, path = write.action, write.path
        if any(lies_in(path, one) for one in _AS_THEY_ARE) and not lies_in(path, _SHARED_MEMORY):
            return True
        status = status_of(path)
        if path in self._pinned:
            if is_folder(status):
                is_needed = action == "move" or (action in ("remove", "replace") and not names_in(path))
            else:
                is_needed = action != "make" and (action != "write" or os.access(self._real(path), os.W_OK))
            if is_needed:
                self._take_over(path, write.empties)
        elif any(lies_in(path, one) for one in self._read_only):
            return not would_succeed(Write(action, self._real(path)))
        elif not owners.all_are_known() and would_succeed(write):
            if not self._is_held(os.path.dirname(path)):
                return False
            is_copied = action in ("write", "move", "alter") and status and stat.S_ISREG(status.st_mode)
            if is_copied and status and owners.is_foreign(status) and not self._is_held(path):
                self._take_over(path, write.empties)
        return True

    def before_program(self, path: str) -> None:
        for folder in set(pythons.site_folders(path)) - self._prepared:
            self._prepared.add(folder)
            hook = pythons.hook(self.order)
            try:
                pythons.plant(folder, hook)
            except OSError:  # it is not the user's to write, so a layer that cannot be written will do
                with contextlib.suppress(OSError):
                    pythons.plant(own := tempfile.mkdtemp(dir=_SHARED), hook)
                    os.chmod(own, 0o755)
                    lower = os.open(self._real(folder), os.O_PATH)
                    kernel.mount("overlay", folder, f"lowerdir={own}:{kernel.through(lower)}")
                    os.close(lower)

    def finish(self) -> Iterator[Change]:
        found: list[Change] = []
        for folder, upper in self._uppers.items():
            found += differences(
                folder, seen=folder, real=self._real(folder), written=self._real(upper), since=self._started
            )
        apart = {*self._pinned, *self._mounts, *self._rebuilt, _SHARED}
        for folder in self._rebuilt:
            found += differences(
                folder, seen=folder, real=self._real(folder), written=folder, since=self._started, apart=apart
            )
        ours = {Change("created", twin) for twin in self._twins}  # if another program removed the real one
        found = [one for one in found if one not in ours and not lies_in(one.path, self.order.scratch)]
        return downloads.keep(found, self.order.caches, seen="", real=self._real(""))
