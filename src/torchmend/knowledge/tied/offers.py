"""The ways to get each release of a tied package, and the limits that its metadata does not state."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from torchmend.knowledge import table, wheels
from torchmend.knowledge.cuda.builds import Build
from torchmend.model.facts import Certainty
from torchmend.model.versions import major_minor, numbers


class Offer(NamedTuple):
    """One release, in one form. `holds` reads `python`, `torch` and `cuda`."""

    package: str
    distribution: str
    version: str
    platform: str
    python: str
    torch: str
    cuda: str
    archs: str  # as in TORCH_CUDA_ARCH_LIST; empty if it serves the GPUs that torch serves
    install_by: str  # pypi, url, index, find-links or source
    install_from: str
    certainty: Certainty


class Limit(NamedTuple):
    """What some releases need. Outside it they fail or, if it is not `firm`, are in doubt."""

    package: str
    releases: str
    platform: str
    torch: str
    cuda: str
    gpus: str  # compute capabilities
    firm: bool
    certainty: Certainty


@cache
def holds(cell: str, version: str) -> bool:
    """A cell is a specifier, or a list of versions in which `12` means every 12.x. An empty one holds all."""
    if not cell or cell[0].isdigit():
        return not cell or any(f"{version}.".startswith(f"{one}.") for one in cell.split())
    return SpecifierSet(cell).contains(".".join(map(str, numbers(version))) or "0")


@cache
def _listed() -> dict[str, list[Offer]]:
    found: dict[str, list[Offer]] = {}
    for row in (*table.rows("tied_pypi"), *table.rows("tied_elsewhere")):
        cells = (row.get(name, "") for name in Offer._fields[:-1])
        offer = Offer._make((*cells, table.certainty(row["certainty"])))
        found.setdefault(offer.package, []).append(offer)
    return found


@cache
def all_limits() -> tuple[Limit, ...]:
    return tuple(
        Limit._make(
            (
                *(row[name] for name in Limit._fields[:-2]),
                row["firm"] == "yes",
                table.certainty(row["certainty"]),
            )
        )
        for row in table.rows("tied_limits")
    )


def packages() -> tuple[str, ...]:
    return (*_listed(), "mmcv")


def _mmcv(build: Build) -> Iterator[Offer]:
    """With its CUDA operators it was named `mmcv-full` until 2.0."""
    for version in wheels.mmcv_releases():
        name = "mmcv" if numbers(version) >= (2,) else "mmcv-full"
        source = Offer("mmcv", name, version, "", "", "", "", "", "source", "", Certainty.READ)
        yield source
        if version in wheels.prebuilt_mmcv(build):
            yield source._replace(install_by="find-links", install_from=wheels.mmcv_page(build))


def _triton(offers: list[Offer], build: Build) -> Iterator[Offer]:
    """The port to Windows goes with the torch that pins the same series of triton on Linux."""
    pinned = {major_minor(one.version) for one in offers if one.torch == build.torch}
    for one in offers:
        if one.torch:
            yield one
        else:
            yield one._replace(torch=build.torch if major_minor(one.version) in pinned else "0")


def offers_of(package: str, build: Build) -> list[Offer]:
    if package == "mmcv":
        return list(_mmcv(build))
    return list(_triton(_listed()[package], build)) if package == "triton" else _listed()[package]
