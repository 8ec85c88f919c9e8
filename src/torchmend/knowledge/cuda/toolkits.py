"""CUDA toolkits: the targets that nvcc knows, the gcc it accepts and the driver it needs."""

from functools import cache
from typing import NamedTuple

from torchmend.knowledge import table
from torchmend.model.facts import Certainty
from torchmend.model.versions import major_minor, numbers


class Toolkit(NamedTuple):
    cuda: str
    min_driver_linux: str
    min_driver_windows: str
    driver_branch: int
    archs: frozenset[int]
    max_gcc: int
    certainty: Certainty

    def min_driver(self, system: str | None) -> str:
        """The oldest driver that runs this toolkit's machine code. From 11.0 a major shares one floor."""
        return self.min_driver_windows if system == "windows" else self.min_driver_linux

    def runs_on(self, driver: str, system: str | None) -> bool:
        given = numbers(driver)
        return given >= numbers(self.min_driver(system))[: len(given)]

    def has_dropped(self, arch: int) -> bool:
        """For an architecture that this nvcc refuses: whether it is too old for it, and not too new."""
        able = compiling(arch)
        return arch < min(self.archs) or (bool(able) and numbers(able[-1].cuda) < numbers(self.cuda))

    def ptx_loads_on(self, driver: str) -> bool:
        """PTX gets no minor-version concession: the driver must be as new as the toolkit."""
        return numbers(driver)[0] >= self.driver_branch


@cache
def all_toolkits() -> tuple[Toolkit, ...]:
    return tuple(
        Toolkit(
            row["cuda"],
            row["min_driver_linux"],
            row["min_driver_windows"],
            int(row["driver_branch"]),
            frozenset(int(arch) for arch in row["archs"].split() if arch.isdigit()),
            int(row["max_gcc"]),
            min(table.certainty(row["certainty"]), table.certainty(row["driver_certainty"])),
        )
        for row in table.rows("toolkits")
    )


def toolkit(cuda: str | None) -> Toolkit | None:
    wanted = major_minor(cuda) if cuda else None
    return next((kit for kit in all_toolkits() if kit.cuda == wanted), None)


def listed_or_presumed(cuda: str | None) -> Toolkit | None:
    """A toolkit after the tables' last is taken to be like it. Its driver floor is then a lower bound."""
    last = all_toolkits()[-1]
    if not cuda or numbers(cuda)[:2] <= numbers(last.cuda):
        return toolkit(cuda)
    kit = last._replace(cuda=major_minor(cuda), certainty=Certainty.RECALLED)
    if numbers(cuda)[0] == numbers(last.cuda)[0]:
        return kit
    return kit._replace(min_driver_linux=str(last.driver_branch), min_driver_windows=str(last.driver_branch))


def compiling(arch: int) -> list[Toolkit]:
    """The toolkits whose nvcc accepts `arch`, oldest first."""
    return [kit for kit in all_toolkits() if arch in kit.archs]


def driver_for(driver_cuda: str) -> str | None:
    """The branch of a driver that reports `driver_cuda` as the newest CUDA it supports."""
    known = [kit for kit in all_toolkits() if numbers(kit.cuda) <= numbers(major_minor(driver_cuda))]
    return str(known[-1].driver_branch) if known else None


def first_driver_branch(arch: int) -> int | None:
    """A GPU needs a driver as new as the first toolkit that knows it, whatever CUDA a build uses."""
    return min((kit.driver_branch for kit in compiling(arch)), default=None)


def last_driver_branch(arch: int) -> int | None:
    """Kepler ends with branch 470; Maxwell, Pascal and Volta with 580. None while drivers still come."""
    return 470 if arch < 50 else 580 if arch < 75 else None


def container_cuda(tag: str) -> str | None:
    """The toolkit in NVIDIA's PyTorch container of this month, such as `24.05`. Recalled."""
    rows = table.rows("containers")
    return next((row["cuda"] for row in rows if row["first"] <= tag <= row["last"]), None)
