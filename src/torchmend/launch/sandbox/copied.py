"""Where there is no overlay: the job works in a copy of its folder, and Landlock refuses writes elsewhere.

Landlock does not cover modes, owners and times, and cannot tell a new file from an old one in shared memory,
which must take new ones. The keeper answers for those.
"""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import PurePath

from torchmend.launch.interpreter import is_python
from torchmend.launch.sandbox import downloads, kernel, pythons
from torchmend.launch.sandbox.changes import differences, is_folder, lies_in, names_in, status_of
from torchmend.launch.sandbox.layer import Layer, Order
from torchmend.launch.sandbox.mirror import Mirror
from torchmend.launch.sandbox.writes import Write, would_succeed
from torchmend.model.rehearsal import Change

_CACHE = re.compile(r"\w+_CACHE(?:_DIR|_HOME)?|XDG_\w+_HOME|TORCH_EXTENSIONS_DIR")


class Copied(Layer):
    watches_writes = needs_listener = True

    def __init__(self, order: Order) -> None:
        super().__init__(order)
        self._started = time.time()
        self._shared_memory = os.path.realpath("/dev/shm")
        self._made: set[str] = set()  # the files that the job made in shared memory
        if os.statvfs(order.scratch).f_flag & os.ST_NOEXEC:
            raise OSError("programs cannot run from the temporary folder")
        streams = [one for one in (1, 2) if os.path.isfile(f"/dev/fd/{one}")]
        self._rules = kernel.landlock_rules([order.scratch, "/dev", "/proc", self._shared_memory], streams)
        self.prefix = os.path.join(order.scratch, "copy")
        self._mirror = Mirror(self.prefix)
        self._mirror.copy(order.folder, without=order.scratch)
        self._redirect()

    def _moved(self, text: str) -> str:
        """Rewrites each path into the working folder in `text`, so that it leads into the copy."""
        return self._mirror.moved(text, self.order.folder)

    def _redirect(self) -> None:
        order = self.order
        places = downloads.homes(order.env)
        places |= {
            name: os.path.realpath(one)
            for name, one in order.env.items()
            if _CACHE.fullmatch(name) and os.path.isabs(one)
        }
        pythons.stand_in_front(order)
        order.command = [word if is_python(word) else self._moved(word) for word in order.command]
        order.env = {
            name: value if name == "PATH" or order.scratch in value else self._moved(value)
            for name, value in order.env.items()
        }
        os.mkdir(temporary := os.path.join(order.scratch, "tmp"))
        if real := os.environ.get("TMPDIR"):  # a batch job may have put its data there
            for name in names_in(real):
                os.symlink(
                    self.prefix + os.path.abspath(os.path.join(real, name)), os.path.join(temporary, name)
                )
        order.env |= {"TMPDIR": temporary, "PWD": self.prefix + order.folder}
        places["HOME"] = os.path.realpath(os.path.expanduser("~"))
        for name, folder in places.items():
            self._mirror.own(folder)
            if name in order.env or name == "HOME":
                order.env[name] = self.prefix + folder
        os.chdir(self.prefix + order.folder)

    def bind_thread(self) -> None:
        kernel.landlock(self._rules)

    def before_entering(self, folder: str) -> None:
        for step in map(str, (*reversed(PurePath(folder).parents), folder)):
            if lies_in(step, self.order.scratch) and os.path.isdir(step):
                self._mirror.own(os.path.realpath(step))

    def _bring_in(self, write: Write) -> Write:
        """A write that leads out of the mirror by one of its links is given a copy to work on."""
        self.before_entering(os.path.dirname(write.given))
        if write.action in ("write", "alter") and os.path.isfile(path := write.again().path):
            self._mirror.own(path, empty=write.empties)
        return write.again()

    def before_write(self, write: Write) -> bool:
        if lies_in(write.path, self.order.scratch) or not would_succeed(write):
            return True
        if lies_in(write.given, self.order.scratch) and not lies_in(write.path, "/dev"):
            write = self._bring_in(write)
        action, path = write.action, write.path
        if lies_in(path, self.order.scratch):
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
        found = differences("/", seen=self.prefix, real="/", written=self.prefix, since=self._started)
        changes = (one for one in found if not self._mirror.is_untouched(one.path))
        return downloads.keep(changes, self.order.caches, seen=self.prefix, real="")
