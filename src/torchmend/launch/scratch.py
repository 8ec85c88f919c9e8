"""A copy of the project that `mend` may edit and build in. Its data and its surroundings are links."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from torchmend.evidence.repo.texts import kind_of
from torchmend.evidence.repo.walk import walk
from torchmend.launch.sandbox import kernel
from torchmend.launch.sandbox.mirror import Mirror
from torchmend.remedies import swap
from torchmend.remedies.edits import current_bytes

_BUILD_OUTPUT = ("build", "dist", "*.egg-info")


class Scratch:
    """`real` and `start`, the folder in which the command starts, are real paths."""

    def __init__(self, real: Path, start: Path, folder: Path) -> None:
        self.real, self._prefix = real, str(folder / "copy")
        self.root = Path(self._prefix + str(real))
        self._mirror = Mirror(self._prefix)
        self.start_in(start)
        self._mirror.copy(str(real), without=str(folder))
        self._files: Mapping[str, bytes] = {}
        self._before: dict[str, bytes | None] = {}
        for path in walk(real).files:
            if (kind := kind_of(path)) not in (None, "config") or path.suffix in (".so", ".pxd"):
                self._mirror.own(str(real / path))
            if kind not in (None, "config", "prose") and not (real / path).is_symlink():
                self._before[str(path)] = current_bytes(self.root, str(path))  # A build may write over it.

    def start_in(self, folder: Path) -> None:
        self.start = Path(self._prefix + str(folder))
        self._mirror.own(str(folder))

    def before(self, path: str) -> bytes | None:
        """The user's own file as it was copied, so that an apply notices any later change of theirs."""
        if path not in self._before:
            twin = self.root / path
            is_a_copy = kind_of(PurePosixPath(path)) == "config" and Path(os.path.realpath(twin)) == twin
            self._before[path] = current_bytes(self.root if is_a_copy else self.real, path)
        return self._before[path]

    def lead(self, real: Path, to: Path) -> None:
        """Makes the project's own path to a folder, such as its environment, lead to another."""
        if (real := Path(os.path.realpath(real))).is_relative_to(
            self.real.parent
        ) and not self.real.is_relative_to(real):
            self._mirror.own(str(real.parent))
            if (twin := Path(self._prefix + str(real))).is_symlink():
                twin.unlink()
                twin.symlink_to(to)

    @contextlib.contextmanager
    def confinement(self, *more: Path) -> Iterator[Callable[[], None] | None]:
        """A function that keeps the process which calls it from writing outside the copy and those folders.

        None where the kernel has no Landlock.
        """
        try:
            rules = (
                kernel.landlock_rules([self._prefix, "/dev", *map(str, more)])
                if sys.platform == "linux"
                else None
            )
        except OSError:
            rules = None
        try:
            yield None if rules is None else partial(kernel.landlock, rules)
        finally:
            if rules is not None:
                os.close(rules)

    def hold(self, files: Mapping[str, bytes]) -> None:
        """Makes this the user's project with those files in it."""
        for path in self._files.keys() | files.keys():
            if self._files.get(path) != files.get(path):
                self.write(path, files[path] if path in files else self.before(path))
        self._files = files

    def write(self, path: str, content: bytes | None) -> None:
        before, target = self.before(path), self.root / path
        self._mirror.own(str((self.real / path).parent))
        target.unlink(missing_ok=True)
        # Python takes bytecode for fresh if the size and the second of its source are the same.
        for cached in target.parent.glob("__pycache__"):
            cached.unlink() if cached.is_symlink() else shutil.rmtree(cached)
        if content is None:
            made = (one for one in Path(path).parents if not (self.real / one).exists())
            swap.remove_if_empty(self.root / one for one in made)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        if before is not None:
            shutil.copymode(self.real / path, target)

    def clear_for_a_build(self, folder: str) -> None:
        """What an earlier build left may hold links, through which this one would write."""
        self._mirror.own(str(self.real / folder))
        for path in (one for pattern in _BUILD_OUTPUT for one in (self.root / folder).glob(pattern)):
            if path.is_symlink():
                path.unlink()
            for link in (one for one in path.rglob("*") if one.is_symlink()):
                link.unlink()

    def moved(self, text: str) -> str:
        """Each path into the project in `text` leads into the copy."""
        return self._mirror.moved(text, str(self.real))

    def at_home(self, text: str) -> str:
        """Each path into the copy in `text` is the user's again."""
        return text.replace(self._prefix, "")


@contextlib.contextmanager
def entered(folder: Path, variables: Mapping[str, str | None]) -> Iterator[None]:
    """Gives this process the job's folder and variables, which the probes and the sandbox all go by."""

    def use(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None) if value is None else os.environ.__setitem__(name, value)

    here, before = Path.cwd(), {name: os.environ.get(name) for name in variables}
    os.chdir(folder)
    try:
        use(variables)
        yield
    finally:
        use(before)
        os.chdir(here)
