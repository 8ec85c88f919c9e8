"""The packages that a repository asks for, and those that a plan installs for it."""

import datetime
from dataclasses import dataclass
from typing import Literal, NamedTuple

from torchmend.model.findings import Location
from torchmend.model.remedies import Installer, Words
from torchmend.model.usage import Usage, Use

# How firmly the project asks for a package.
#   required: an installer that follows its instructions would install it
#   frozen:   a constraint, or a line of a whole environment's listing, most of which only came along
#   advised:  a command in the README or the install guide
#   aside:    an extra or another folder's file, which counts only if something needs it
Firmness = Literal["required", "frozen", "advised", "aside"]


@dataclass(frozen=True, kw_only=True)
class Declared:
    """One requirement as the project wrote it. Every part has been checked, and none is an option."""

    name: str  # normalised; empty if only an address or a folder is given
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    address: str = ""  # of a Git repository, an archive or a wheel
    folder: str = ""  # of one of the repository's own packages
    is_conda: bool = False  # On PyPI this name may be a stranger's.
    may_be_private: bool = False  # So may this one: the project names another index, and no table knows it.
    firmness: Firmness = "required"
    location: Location


class Needs(NamedTuple):
    """The evidence for everything but torch."""

    declared: tuple[Declared, ...] = ()  # the weightiest first
    usage: Usage = Usage()
    committed: datetime.date | None = None  # when Git says that the code was last worked on
    own_names: frozenset[str] = frozenset()  # the distributions that the repository itself builds
    root: str = "."  # as the user named it
    configures_uv: bool = False  # It has settings that uv would obey if it ran there.
    notes: tuple[str, ...] = ()  # the lines that were not followed


@dataclass(frozen=True, kw_only=True)
class Package:
    """Something that a plan installs beside torch."""

    name: str  # empty if only an address is known
    specifier: str = ""
    extras: tuple[str, ...] = ()
    address: str = ""
    version: str | None = None  # the release that the tables expect
    asked: str | None = None  # the project's own specifier; None if it does not name the package
    location: Location | None = None  # of that requirement, or else of an import
    reason: str = ""  # why this differs from what the project says
    is_imported: bool = False

    @property
    def requirement(self) -> str:
        named = self.name + (f"[{','.join(self.extras)}]" if self.extras and self.name else "")
        if self.address:
            return f"{named} @ {self.address}" if named else self.address
        return named + self.specifier


@dataclass(frozen=True)
class LeftOut:
    """A requirement or an import for which a plan installs nothing."""

    name: str
    kind: Literal["unknown", "unavailable", "optional"]
    reason: str
    location: Location | None = None


class CodeDate(NamedTuple):
    day: datetime.date
    basis: Literal["git", "pins", "names"]


@dataclass(frozen=True, kw_only=True)
class Step:
    """One `pip install` after torch's."""

    packages: tuple[Package, ...]
    held: Words = ()  # torch's pin and the caps, which this step must not lift
    options: Words = ()
    cutoff: datetime.date | None = None  # uv takes nothing that was uploaded later
    later: tuple[tuple[str, datetime.date], ...] = ()  # the packages that have a later cutoff of their own
    may_fail: bool = False  # It compiles or needs another host, and the rest is of use without it.

    def arguments(self, installer: Installer) -> Words:
        words = (*(one.requirement for one in self.packages), *self.held, *self.options)
        if installer != "uv" or self.cutoff is None:
            return words
        own = (word for name, day in self.later for word in ("--exclude-newer-package", f"{name}={day}"))
        return (*words, "--exclude-newer", str(self.cutoff), *own)


@dataclass(frozen=True, kw_only=True)
class Created:
    """An environment that was built from a plan."""

    python: str
    lock: str  # the path of its lock file
    versions: dict[str, str]  # by normalised name; an address for what came from one
    moved: tuple[Package, ...] = ()  # what the installer could not take as planned, and took in its place
    left_out: tuple[LeftOut, ...] = ()


class FailedImport(NamedTuple):
    use: Use
    error: str  # the last line
    traceback: str
