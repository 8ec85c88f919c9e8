"""Native modules that a repository imports, known by what they are asked to do."""

from dataclasses import dataclass
from typing import Literal

from torchmend.model.findings import Location

Interface = Literal["deform_conv3d", "top_pool", "bottom_pool", "left_pool", "right_pool"]


@dataclass(frozen=True, kw_only=True)
class NativeModule:
    """Paths are relative to the repository, with forward slashes."""

    name: str  # without its package
    interface: Interface
    called_at: Location
    folder: str  # where the import would find a file of that name
    in_package: bool  # imported as part of the package in `folder`, not from the top level
    source: str | None = None  # a Python file that answers the import already
    built_in_place: bool = False  # a compiled module of that name lies in `folder`


@dataclass(frozen=True)
class Extensions:
    modules: tuple[NativeModule, ...]
    notes: tuple[str, ...] = ()  # near misses
    unread: tuple[str, ...] = ()  # a note for each file or folder that could not be read
