"""A scratch environment that has all the packages of the user's, and in which others can take their place.

Its folders are its own and its files are links. No installer ever runs on it, and a file is only ever
unlinked and linked again, so nothing can be written through to the user's environment.
"""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from torchmend.model.errors import InputError
from torchmend.model.mend import Staged
from torchmend.model.text import Text
from torchmend.remedies import swap
from torchmend.remedies.site import Name, Package, Site, for_interpreter, packages_in

_POINTERS = (".pth", ".egg-link")  # These and setuptools' finders lead to a source folder.
_BESIDE = ("lib", "libexec", "include", "share", "etc")
_TORCHRUN = b"from torch.distributed.run import main\nmain()\n"


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=True)
    except OSError:  # another file system, or another user's file
        os.symlink(source, target)  # noqa: PTH211


def _merge(source: str, target: str) -> None:
    """A package that is there already hides this one, as it would on the import path."""
    with suppress(OSError), os.scandir(source) as entries:
        for entry in entries:
            twin = f"{target}/{entry.name}"
            try:
                if not entry.is_dir():
                    _link(entry.path, twin)
                    continue
                os.mkdir(twin)  # noqa: PTH102 - Path is too slow for this many files
            except FileExistsError:
                if not entry.is_dir() or Path(twin, "__init__.py").exists():
                    continue
            _merge(entry.path, twin)


class Layered:
    """`moved` rewrites the paths into the project, so that an editable install leads to its scratch copy."""

    def __init__(self, base: Site, folder: Path, moved: Callable[[str], str]) -> None:
        made = subprocess.run(
            [base.python, "-I", "-B", "-m", "venv", "--without-pip", folder], capture_output=True, check=False
        )
        if made.returncode or not (found := sorted(folder.glob("lib/*/site-packages"))):
            raise InputError(
                Text(
                    "`{python}` cannot make a virtual environment: {reason}",
                    python=base.python,
                    reason=(made.stderr or made.stdout).decode(errors="replace").strip()[-200:],
                )
            )
        self.base, self.original = base, packages_in(base.folders)
        self.site = Site(folder / "bin/python", found[0], folder / "bin", folder, (found[0],), False)
        self._staged: Mapping[str, Staged] = {}
        self._package = cache(lambda info: Package(Path(info)))
        self._fill()
        self._redirect(moved)

    def _fill(self) -> None:
        base, site = self.base, self.site
        for folder in base.folders:
            _merge(str(folder), str(site.packages))
        for info in site.packages.glob("*.*-info"):
            own = self.original.get(Package(info).name) if info.suffix == ".dist-info" else None
            if own and own.info.name != info.name:
                shutil.rmtree(info)
        # Packages find their libraries and headers from their own place.
        is_apart = (base.data / "conda-meta").is_dir() or (base.data / "pyvenv.cfg").is_file()
        for entry in (one for name in _BESIDE * is_apart for one in (base.data / name).glob("*")):
            with suppress(FileExistsError):
                (site.data / entry.parent.name).mkdir(exist_ok=True)
                (site.data / entry.parent.name / entry.name).symlink_to(entry)
        for script in base.scripts.glob("*"):
            with suppress(OSError):
                if script.is_file() and not os.path.lexists(site.scripts / script.name):
                    self._put(("scripts", script.name), script, only_python=True)
        if not (torchrun := site.scripts / "torchrun").exists():
            torchrun.write_bytes(b"#!python\n" + _TORCHRUN)
            self._put(("scripts", "torchrun"), torchrun)

    def _redirect(self, moved: Callable[[str], str]) -> None:
        for path in self.site.packages.iterdir():
            if path.is_file() and (path.suffix in _POINTERS or path.name.startswith("__editable__")):
                old = path.read_bytes()
                if (new := os.fsencode(moved(os.fsdecode(old)))) != old:
                    path.unlink()
                    path.write_bytes(new)

    def _put(self, name: Name, source: Path | None, *, only_python: bool = False) -> None:
        target = self.site.path(name)
        script = for_interpreter(source, self.site.python) if source and name[0] == "scripts" else None
        target.unlink(missing_ok=True)
        if script:
            swap.write_new(target, script, mode=0o755)
        elif source and not only_python:
            target.parent.mkdir(parents=True, exist_ok=True)
            _link(source, target)

    def differences(self, staged: Mapping[str, Staged]) -> dict[Name, Path | None]:
        """For each file that differs from the user's environment, its new content, or None if it goes."""
        gone = (name for one in staged if one in self.original for name in self.original[one].files)
        found: dict[Name, Path | None] = dict.fromkeys(gone)
        for one in staged.values():
            found |= self._package(one.info).files
        return found

    def _is_own(self, name: Name) -> bool:
        """A data file may lie in a folder that is only a link."""
        return name[0] != "data" or not any(
            (self.site.data / one).is_symlink() for one in Path(name[1]).parents
        )

    def _at_first(self, name: Name) -> Path | None:
        folders = self.base.folders if name[0] == "packages" else (getattr(self.base, name[0]),)
        return next((folder / name[1] for folder in folders if (folder / name[1]).exists()), None)

    def hold(self, staged: Mapping[str, Staged]) -> None:
        """Makes this the user's environment with those distributions in it."""
        if staged == self._staged:
            return
        old, new, emptied = self.differences(self._staged), self.differences(staged), set[Path]()
        for name in old.keys() | new.keys():
            if self._is_own(name) and old.get(name, self) != new.get(name, self):
                self._put(name, source := new[name] if name in new else self._at_first(name))
                emptied.update(() if source else [self.site.path(name).parent])
        swap.remove_emptied(emptied, self.site.packages)
        self._staged = staged

    def installed(self) -> dict[str, Package]:
        return self.original | {name: self._package(one.info) for name, one in self._staged.items()}
