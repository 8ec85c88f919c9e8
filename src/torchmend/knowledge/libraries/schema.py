"""What a library's file may hold. docs/knowledge.md describes each field."""

from typing import Literal

from msgspec import Struct, field

from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.model.facts import Certainty
from torchmend.model.span import Span, release
from torchmend.model.versions import numbers

Place = Literal["logs", "machine"]


def within(version: str, releases: str) -> bool:
    """A pre-release or a local build counts as its release. An empty range holds nothing."""
    if not releases:
        return False
    from packaging.specifiers import SpecifierSet  # This is slow to import, and few entries have a range.

    return SpecifierSet(releases).contains(".".join(map(str, release(version))))


class _Entry(Struct, forbid_unknown_fields=True, frozen=True, eq=False, kw_only=True):
    pass


class _Sourced(_Entry, frozen=True, kw_only=True):
    known_as: Literal["recalled", "read", "measured"] = field(name="certainty")
    source: str  # an id in tables/sources.csv

    @property
    def certainty(self) -> Certainty:
        return Certainty[self.known_as.upper()]


class FirstWheels(_Sourced, frozen=True, kw_only=True):
    pythons: dict[str, str]  # the oldest release that installs on each Python without compiling


class NeededBy(_Entry, frozen=True, kw_only=True):
    """A line by which some releases of another package use the name."""

    package: str
    file: str
    line: str


class Example(_Entry, frozen=True, kw_only=True):
    log: str
    source: str


class Change(_Sourced, frozen=True, kw_only=True):
    """Something that one release added, or took away, as logs show it and as source code does."""

    package: str = ""  # The loader fills this in from the file's name.
    api: str
    added: str = ""
    removed: str = ""
    back_in: str = ""
    also_in: str = ""  # one earlier release that lacked it too
    spared: str = ""  # a range of later releases in which the old code works
    supplied_by: str = ""  # another package that puts it back
    pin_as: str = ""  # the distribution that holds the older releases, if it had another name
    instead: str = ""
    by_hand: str = ""  # what a person should write, where that is not what `fix` writes
    hard: bool = False  # No small edit lifts it, so the code must be ported.
    runs_code: bool = False  # The old way let a file run code, so going back to it is not advised.
    messages: tuple[str, ...] = ()  # wordings, as model/signs.py describes them
    near: str = ""  # a wording that must stand close to the message
    ambiguous: bool = False  # The message is as often a fault of the code or the data.
    examples: tuple[Example, ...] = ()
    names: dict[str, str] = {}
    native: str = ""
    port: str = ""
    idiom: str = ""
    native_idiom: str = ""
    needed_by: NeededBy | None = None

    def __post_init__(self) -> None:
        if bool(self.added) == bool(self.removed):
            raise ValueError("a change is either `added` or `removed`")
        if not all(numbers(one) for one in (self.added, self.removed, self.back_in, self.also_in) if one):
            raise ValueError("a release is written as numbers, such as 1.24")
        if not (self.messages or self.is_in_source):
            raise ValueError("a change needs `messages`, or a way to find it in source")
        if self.added and self.is_in_source and not self.hard:
            raise ValueError("an added name is `hard`")
        if self.is_in_source and not (self.hard or self.instead):
            raise ValueError("a change that an edit lifts needs `instead`")

    @property
    def is_in_source(self) -> bool:
        return bool(self.names or self.native or self.idiom or self.native_idiom)

    @property
    def span(self) -> Span:
        """The releases in which the code works."""
        return Span(below=release(self.removed)) if self.removed else Span(low=release(self.added))

    @property
    def edit(self) -> str:
        """What a small edit writes in its place. It is empty if no small edit will do."""
        return "" if self.hard else self.instead

    @property
    def requirement(self) -> str:
        """The releases that still have what was removed."""
        return f"{self.pin_as or self.package}<{self.removed}" + f",!={self.also_in}" * bool(self.also_in)

    def is_missing_from(self, version: str) -> bool:
        """Whether the code fails on this release."""
        at = release(version)
        if self.added:
            return at < release(self.added)
        is_gone = at >= release(self.removed) and not (self.back_in and at >= release(self.back_in))
        return version == self.also_in or (is_gone and not within(version, self.spared))


class Library(_Entry, frozen=True, kw_only=True):
    name: str = ""  # The loader fills this in from the file's name.
    aliases: tuple[str, ...] = ()
    paired_in: tuple[Place, ...] = ()  # where it is judged as a package that is released for one torch
    watched_in: tuple[Place, ...] = ()  # where its version is read although it has no changes
    checks_cuda_minor: str = ""  # the releases that refuse a torch of another minor CUDA version
    shown: bool = False  # `check` prints its version.
    first_wheels: FirstWheels | None = None
    changes: tuple[Change, ...] = field(default=(), name="change")

    @property
    def can_be_pinned(self) -> bool:
        """The releases of torch's own family and of Python cannot be chosen one by one."""
        return self.name not in (*FAMILY, "python")
