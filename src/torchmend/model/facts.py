"""What is known about the machine and the run, each fact with its origin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from torchmend.model.versions import arch_of


class Certainty(IntEnum):
    """How a table row or a rule is known. A recalled one never makes a finding confirmed."""

    RECALLED = 0
    READ = 1
    MEASURED = 2


class Trust(IntEnum):
    """How directly a fact was observed. Of two values for one fact, the more trusted wins."""

    INFERRED = 0  # follows from a table, such as a container tag's CUDA version
    MENTIONED = 1  # in prose
    INSTALLED = 2  # in an install command, a pin or a path
    PRINTED = 3  # by a program on that machine
    GIVEN = 4  # as an option


@dataclass(frozen=True)
class Origin:
    where: str
    trust: Trust
    disputed: bool = False  # an equally trusted place gives another value


@dataclass(frozen=True)
class Gpu:
    """A GPU. `capability` is None when the tables do not know the name."""

    name: str
    capability: str | None = None
    certainty: Certainty = Certainty.READ

    @property
    def arch(self) -> int | None:
        return arch_of(self.capability) if self.capability else None


@dataclass(frozen=True)
class Facts:
    """None, or an empty collection, means unknown."""

    gpus: tuple[Gpu, ...] = ()
    gpu_count: int | None = None
    driver: str | None = None
    driver_cuda: str | None = None  # the newest CUDA that the driver supports, not a toolkit
    python: str | None = None
    torch: str | None = None  # the release, without its `+cu118`
    torch_cuda: str | None = None
    torch_backend: str | None = None  # cuda, cpu, rocm, xpu or mps
    torch_archs: tuple[str, ...] = ()  # as torch lists them: sm_86, compute_90
    installer: str | None = None  # wheel or conda
    nvcc: str | None = None
    gcc: str | None = None
    system: str | None = None  # linux, windows or macos
    machine: str | None = None  # x86_64 or aarch64
    glibc: str | None = None
    visible_devices: str | None = None
    processes_per_node: int | None = None
    nodes: int | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    origins: Mapping[str, Origin] = field(default_factory=dict)

    @property
    def card_count(self) -> int | None:
        """The GPUs to judge a repository by. Named ones are all that there are; none is as unknown."""
        return self.gpu_count or (len(self.gpus) if self.firm("gpus", Trust.GIVEN) else None)

    @property
    def other_backend(self) -> str | None:
        """The name of the GPU platform that torch is built for, if it is not CUDA's."""
        return {"rocm": "ROCm", "xpu": "XPU", "mps": "MPS"}.get(self.torch_backend or "")

    def where(self, name: str) -> str:
        origin = self.origins.get(name)
        return origin.where if origin else ""

    def version_of(self, package: str) -> tuple[str | None, str]:
        """The release of a package, or of Python, and the name of that fact."""
        if package in ("torch", "python"):
            return getattr(self, package), package
        return self.packages.get(package), f"packages.{package}"

    def firm(self, name: str, least: Trust = Trust.MENTIONED) -> bool:
        """Whether the fact is known, undisputed and at least this trusted."""
        origin = self.origins.get(name)
        return origin is not None and not origin.disputed and origin.trust >= least

    def overridden_by(self, other: Facts) -> Facts:
        changes: dict[str, Any] = {name: getattr(other, name) for name in other.origins}
        return replace(self, **changes, origins={**self.origins, **other.origins})
