"""Which distribution supplies an import. An import's name alone is no safe guess at it."""

import re
import zlib
from functools import cache
from typing import NamedTuple

from torchmend.knowledge import table
from torchmend.model.facts import Certainty
from torchmend.model.versions import numbers


class Supplier(NamedTuple):
    distribution: str
    imports: tuple[str, ...]  # top-level names, or dotted ones inside a shared namespace
    alternatives: tuple[str, ...]  # other distributions with the same imports; any of them will do
    misnames: tuple[str, ...]  # dead or wrong names under which requirement files ask for it
    needs_torch: bool  # Installing it could replace torch, unless torch is pinned in the same command.
    is_tied: bool  # It is compiled for one torch, CUDA or GPU, so its name alone does not install it.
    # If this is set, the distribution is NOT to be asked of PyPI, where the name may be a stranger's.
    # It is a requirement such as `git+https://...`, or a page that says how to get the package.
    origin: str
    certainty: Certainty  # of `imports`

    @property
    def requirement(self) -> str | None:
        """What an installer takes. None if a person has to follow the page in `origin`."""
        if not self.origin:
            return self.distribution
        return self.origin if self.origin.startswith("git+") else None

    @property
    def distributions(self) -> tuple[str, ...]:
        """The normalised names of all that count as having it installed."""
        return tuple(normalised(name) for name in (self.distribution, *self.alternatives))


def normalised(distribution: str) -> str:
    """As `packaging.utils.canonicalize_name`, which takes longer to import than the table takes to load."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


@cache
def _rows() -> list[dict[str, str]]:
    return table.rows("import_names")


@cache
def all_suppliers() -> tuple[Supplier, ...]:
    return tuple(
        Supplier(
            row["distribution"],
            tuple(row["imports"].split()),
            tuple(row["alternatives"].split()),
            tuple(row["misnames"].split()),
            needs_torch=bool(row["torch"]),
            is_tied=row["torch"] == "tied",
            origin=row["origin"],
            certainty=table.certainty(row["certainty"]),
        )
        for row in _rows()
        if row["distribution"]
    )


@cache
def _by_import() -> dict[str, Supplier]:
    return {module: one for one in all_suppliers() for module in one.imports}


@cache
def _by_distribution() -> dict[str, Supplier]:
    """A distribution that has a row of its own may also be another's alternative."""
    everyone = all_suppliers()
    alternatives = {name: one for one in everyone for name in one.distributions}
    return alternatives | {normalised(one.distribution): one for one in everyone}


def supplier_of(dotted: str) -> Supplier | None:
    """The supplier of the longest listed prefix. A bare namespace, such as `google`, has none.

    Where the project's files are not at hand, ask `is_often_own` before advising an install.
    """
    while dotted and dotted not in _by_import():
        dotted = dotted.rpartition(".")[0]
    return _by_import().get(dotted)


@cache
def listed_imports() -> frozenset[str]:
    """Every import in the table, with the namespaces that they lie in."""
    return frozenset(_by_import()) | namespaces()


@cache
def namespaces() -> frozenset[str]:
    return frozenset(name[: dot.start()] for name in _by_import() for dot in re.finditer(r"\.", name))


def edition() -> int:
    """A number that changes with the table's imports."""
    return zlib.crc32(" ".join(sorted(listed_imports())).encode())


def supplier_named(distribution: str) -> Supplier | None:
    """The row of a distribution or of one of its alternatives, in any spelling."""
    return _by_distribution().get(normalised(distribution))


def imports_of(distribution: str) -> tuple[str, ...]:
    found = supplier_named(distribution)
    return found.imports if found else ()


def meant_by(distribution: str) -> Supplier | None:
    """What a requirement means if its name is dead or wrong, such as `sklearn`. None for any other name.

    A version that is pinned under the wrong name, as in `sklearn==0.0`, may mean nothing under the right one.
    """
    name = normalised(distribution)
    return next((one for one in all_suppliers() if name in map(normalised, one.misnames)), None)


@cache
def _often_own() -> frozenset[str]:
    return frozenset(name for row in _rows() for name in row["often_own"].split())


def is_often_own(dotted: str) -> bool:
    """Whether projects often have a module of this top-level name, so that a log cannot tell whose it is."""
    return dotted.partition(".")[0] in _often_own()


@cache
def _standard() -> dict[str, tuple[str, str]]:
    return {
        module: (row["first"], row["last"])
        for row in table.rows("standard_modules")
        for module in row["modules"].split()
    }


def standard_range(module: str) -> tuple[str, str] | None:
    """The first and the last Python that came with a module. Either is empty if there is no such bound."""
    return _standard().get(module.partition(".")[0])


def is_standard(module: str, python_version: str | None) -> bool:
    """Whether this Python comes with the module. Without a version, whether some Python 3 does."""
    if (found := standard_range(module)) is None:
        return False
    first, last = found
    if not python_version:
        return last != "2.7"
    at = numbers(python_version)[:2]
    return numbers(first) <= at and (not last or at <= numbers(last))
