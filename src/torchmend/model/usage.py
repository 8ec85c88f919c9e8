"""What a repository's Python source takes from other packages. No conclusions.

Tests and docs are left out, unless the program imports them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from torchmend.model.spot import Spot


class Reach(IntEnum):
    """How the entry points come to a file. The surest way counts."""

    MAIN = 0  # A main entry point imports it whatever its options are.
    SIDE = 1  # Another script imports it, or a main one may: in a function, on a condition or by a string.
    OPTIONAL = 2  # Whoever imports it carries on if that fails.
    NONE = 3


class When(IntEnum):
    """When a place runs, once its file is imported or started."""

    ALWAYS = 0
    CALLED = 1  # It stands on no condition, in a function that the main entry points lead to by name.
    PERHAPS = 2  # It stands on a condition, or in another function.
    GUARDED = 3  # The code allows for its absence: with `try`, a test of versions, or TYPE_CHECKING.


class Passed(NamedTuple):
    """The arguments of a call."""

    positional: int
    keywords: tuple[str, ...]
    is_whole: bool  # False if `*` or `**` passes more


class Use(NamedTuple):
    """One name in an import statement, or one chain of attributes that starts with an imported name."""

    name: str  # dotted and whole, whatever the file calls it
    spot: Spot  # of a call, with its arguments
    reach: Reach
    when: When
    module: str = ""  # In an import, the part of `name` that must be a module. It is empty in a chain.
    head: str = ""  # In a chain, the part of `name` that its first word stands for.
    passed: Passed | None = None  # set if the chain is called
    # In the `except` of a sure `try`, the names that the `try` imports. It runs if one of them is missing.
    fallback_for: tuple[str, ...] = ()

    @property
    def package(self) -> str:
        return self.name.partition(".")[0]

    @property
    def is_required(self) -> bool:
        """Whether a main entry point cannot start without it."""
        return self.reach is Reach.MAIN and self.when is When.ALWAYS

    @property
    def is_certain(self) -> bool:
        """Whether a main entry point comes to it, as far as names can tell."""
        return self.reach is Reach.MAIN and self.when <= When.CALLED

    @property
    def is_optional(self) -> bool:
        """Whether the program carries on without it."""
        return self.reach is Reach.OPTIONAL or self.when is When.GUARDED


class Moved(NamedTuple):
    """`old` is the use's name, or the start of it."""

    old: str
    new: str
    is_module: bool


class Renamed(NamedTuple):
    """A keyword of the call."""

    old: str
    new: str


class Keywords(NamedTuple):
    """The call's positional arguments from `first` on get these names."""

    first: int
    names: tuple[str, ...]


Edit = Moved | Renamed | Keywords


def surest_first(use: Use) -> tuple[bool, Reach, When]:
    return use.is_optional, use.reach, use.when


@dataclass(frozen=True, kw_only=True)
class Usage:
    # By top-level name, and the surest first. Python's own modules are among them, the project's are not.
    imports: Mapping[str, tuple[Use, ...]] = field(default_factory=dict)
    # Those imports and the chains that start with them, in the order of the files. Names that the
    # project puts in place itself, as `np.float = float` does, are left out.
    uses: tuple[Use, ...] = ()
    own: frozenset[str] = frozenset()  # the top-level names that are imported, and that the project supplies
    # Finds the imports that have a word in their dotted name, those of the project's own modules too.
    imports_naming: Callable[[str], tuple[Use, ...]] = field(default=lambda _: (), compare=False)
    # The scripts that train. If there is none, those that the README starts, or else all, and the packages.
    main: tuple[str, ...] = ()
    empty_submodules: tuple[str, ...] = ()  # Git has not fetched these, so their modules are unknown.
