"""Where an environment keeps its packages, and which files belong to each.

A file is named by its part and its path there, so that it means the same in another environment.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from torchmend.knowledge.import_names import normalised
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies.installer import answer_of

Part = Literal["packages", "scripts", "data"]
Name = tuple[Part, str]

_ORIGIN = "direct_url.json"
_ASK = (
    "import json, sys, sysconfig; paths = sysconfig.get_paths(); "
    "print(json.dumps([sys.executable, paths['purelib'], paths['scripts'], paths['data'], paths['stdlib']]))"
)


class Package:
    """An installed distribution. `info` is its .dist-info or .egg-info."""

    def __init__(self, info: Path) -> None:
        self.info, self._read = info, PathDistribution(info)
        name, _, rest = info.stem.partition("-")
        self.name = normalised(name)
        self.version = rest.partition("-")[0] or self._read.version

    @cached_property
    def requirements(self) -> list[Requirement]:
        found = []
        for line in self._read.requires or ():
            with suppress(InvalidRequirement):
                found.append(Requirement(line))
        return found

    @property
    def requirement(self) -> str:
        """What installs exactly this again. On an index, the name of a project's own may be a stranger's."""
        with suppress(ValueError, LookupError, TypeError):
            said = json.loads(self._read.read_text(_ORIGIN) or "")
            if "vcs_info" in said:
                return (
                    f"{self.name} @ {said['vcs_info']['vcs']}+{said['url']}@{said['vcs_info']['commit_id']}"
                )
            if "dir_info" in said or not said["url"].startswith("file:"):
                return f"{self.name} @ {said['url']}"
        return f"{self.name}=={self.version}"

    @property
    def is_from_an_index(self) -> bool:
        """If not, a package of its name on an index may be a stranger's."""
        is_conda = "conda" in (self._read.read_text("INSTALLER") or "")
        return is_conda or (self.info.suffix == ".dist-info" and not self._read.read_text(_ORIGIN))

    def credit(self, source: Path) -> None:
        """Records the folder that it was built from, as an installer would."""
        (self.info / _ORIGIN).unlink(missing_ok=True)
        (self.info / _ORIGIN).write_text(
            json.dumps({"url": source.as_uri(), "dir_info": {}}), encoding="ascii"
        )

    def _listed(self) -> Iterator[Path]:
        site = self.info.parent
        if self._read.read_text("RECORD"):
            yield from (Path(os.path.normpath(site / one)) for one in self._read.files or ())
            return
        tops = [one for one in (self._read.read_text("top_level.txt") or "").split() if one.isidentifier()]
        for top in (self.info, *(site / (one + ending) for one in tops for ending in ("", ".py"))):
            yield from (top, *top.rglob("*"))

    @cached_property
    def files(self) -> dict[Name, Path]:
        """With their bytecode, which would keep an emptied folder importable."""
        site, prefix = self.info.parent, self.info.parents[min(3, len(self.info.parents) - 1)]
        listed = {one for one in self._listed() if one.is_symlink() or one.is_file()}
        for folder in {one.parent for one in listed if one.suffix == ".py"}:
            caches = folder.glob("__pycache__/*.pyc")
            listed.update(one for one in caches if folder / f"{one.name.partition('.')[0]}.py" in listed)
        parts: tuple[tuple[Part, Path], ...] = (
            ("packages", site),
            ("scripts", prefix / "bin"),
            ("data", prefix),
        )
        found = {}
        for path in listed:
            text = str(path)
            for part, folder in parts:
                if text.startswith(start := os.path.join(folder, "")):  # noqa: PTH118 - Path is too slow here
                    found[part, text[len(start) :]] = path
                    break
        return found

    def supplies(self, top: str) -> bool:
        """Whether a top-level import is one of its own."""
        record = "\n" + (self._read.read_text("RECORD") or "")
        tops = (self._read.read_text("top_level.txt") or "").split()
        return top in tops or f"\n{top}/" in record or f"\n{top}." in record


def packages_in(folders: Sequence[Path]) -> dict[str, Package]:
    """Of two with one name, the first counts."""
    infos = (one for folder in folders for one in sorted(folder.glob("[!~]*.*-info")))
    found = (Package(one) for one in infos if one.suffix in (".dist-info", ".egg-info"))
    return {one.name: one for one in reversed(list(found))}


class Site(NamedTuple):
    python: Path
    packages: Path  # where its installer puts them
    scripts: Path
    data: Path
    folders: tuple[Path, ...]  # all from which it imports installed packages, in order
    is_managed: bool  # The system's package manager alone may change it.

    def path(self, name: Name) -> Path:
        folder: Path = getattr(self, name[0])
        return folder / name[1]

    def may_change(self, package: Package) -> bool:
        """One that lies later on the import path is another environment's. It is hidden, and not removed."""
        return package.info.parent in self.folders[: self.folders.index(self.packages) + 1]


def site_of(python: str, import_path: Sequence[Path]) -> Site:
    try:
        program, packages, scripts, data, stdlib = map(
            Path, json.loads(answer_of([python, "-I", "-B", "-c", _ASK]).rpartition("\n")[2])
        )
    except ValueError:
        raise InputError(Text("`{path}` does not start on this machine", path=python)) from None
    folders = [one for one in import_path if one.name.endswith("-packages")]
    is_managed = (stdlib / "EXTERNALLY-MANAGED").exists() and not (data / "pyvenv.cfg").exists()
    return Site(program, packages, scripts, data, tuple(dict.fromkeys([*folders, packages])), is_managed)


def for_interpreter(script: Path, python: Path) -> bytes | None:
    """The script as an installer would write it for `python`. None if it is no script for a Python."""
    with script.open("rb") as file:
        first = file.readline(1024)
        if first == b"#!/bin/sh\n" and file.readline(4096).startswith(b"'''exec'"):
            file.readline()
        elif not (first.startswith(b"#!") and b"python" in first):
            return None
        body = file.read()
    program = os.fsencode(python)
    if len(program) < 120 and b" " not in program:
        return b"#!%s\n%s" % (program, body)
    return b"#!/bin/sh\n'''exec' '%s' \"$0\" \"$@\"\n' '''\n%s" % (program.replace(b"'", b"'\\''"), body)
