"""Native modules that a repository imports, known by what they are asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchmend.model.findings import Location

MARK = "Written by `torchmend fix --portable`"  # in each module that takes a compiled one's place

# For each function, its stand-in below `torchmend_runtime.ops`, as in "kernels.roi:align_forward".
StandIns = Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class NativeModule:
    """Paths are relative to the repository, with forward slashes."""

    name: str  # without its package
    stand_ins: StandIns
    missing: tuple[str, ...] = ()  # the functions that the repository takes from it and that have none
    called_at: Location
    folder: str  # where the import would find a file of that name
    package: str = ""  # the last part of its package's name; empty if it is imported from the top level
    needs_package: bool = False  # `folder` is not there yet
    source: str | None = None  # a Python file that answers the import already
    built_in_place: bool = False  # a compiled module of that name lies in `folder`

    @property
    def is_mostly_covered(self) -> bool:
        """Then a portable module is worth advising, since a project seldom runs all that it bundles."""
        return len(self.stand_ins) > len(self.missing)


@dataclass(frozen=True, kw_only=True)
class LoadedModule:
    """One that a statement such as `fused = load(...)` compiles at run time."""

    module: NativeModule  # `called_at` is the statement
    variable: str
    first_line: int
    last_line: int
    content: bytes  # of the file that holds the statement


@dataclass(frozen=True)
class Extensions:
    modules: tuple[NativeModule, ...]
    notes: tuple[str, ...] = ()  # near misses
    unread: tuple[str, ...] = ()  # a note for each file or folder that could not be read
    bindings: Mapping[str, StandIns] = field(default_factory=dict)  # by the C++ file that exports them
    loaded: tuple[LoadedModule, ...] = ()

    def stand_ins_by_import(self) -> dict[str, dict[str, str]]:
        """By the last two parts of a module's name. A function on which namesakes differ is left out."""
        namesakes: dict[str, list[NativeModule]] = {}
        for module in self.modules:
            namesakes.setdefault(f"{module.package}.{module.name}".lstrip("."), []).append(module)
        return {
            key: {
                name: path
                for module in group
                for name, path in module.stand_ins.items()
                if all(name not in one.missing and one.stand_ins.get(name, path) == path for one in group)
            }
            for key, group in namesakes.items()
        }
