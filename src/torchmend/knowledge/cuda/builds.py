"""The official torch builds, and which of them a set of facts can mean."""

import re
from functools import cache
from typing import Literal, NamedTuple

from torchmend.knowledge import table
from torchmend.knowledge.cuda import cards
from torchmend.model.facts import Certainty, Facts, Trust
from torchmend.model.versions import cuda_of_tag, major_minor, numbers

COMPANIONS = ("torchvision", "torchaudio")  # released in step with torch
FAMILY = ("torch", *COMPANIONS)
# MKL 2024.1 dropped iJIT_NotifyEvent, which conda's builds of torch link against.
CONDA_MKL = "mkl<2024.1"
PYTORCH_WHEELS = "https://download.pytorch.org/whl"


class Build(NamedTuple):
    torch: str
    variant: str
    package: str  # wheel or conda
    platform: str
    sass: tuple[str, ...]
    maybe_sass: tuple[str, ...]  # the sources disagree on these
    ptx: tuple[str, ...] | None  # None: unknown
    python: tuple[str, ...]
    torchvision: str
    torchaudio: str
    pypi_default: bool
    advised: bool  # not LTS, broken or outside the advertised matrix
    install_by: str  # index, find-links or channels
    install_from: str
    install_spec: str
    certainty: Certainty  # of sass and ptx
    # A plan also weighs the unlisted build that is installed, and one presumed from the tables' last.
    basis: Literal["listed", "installed", "presumed"] = "listed"

    @property
    def cuda(self) -> str:
        return cuda_of_tag(self.variant[2:])

    def shares_source(self, package: str) -> bool:
        """Whether `package` comes from where this variant of torch does. If not, PyPI's will do."""
        version, is_arm = numbers(getattr(self, package)), self.platform.endswith("aarch64")
        if package == "torchvision":  # before 0.3 it is pure Python
            return version >= ((0, 20) if is_arm else (0, 3))
        if package == "torchaudio":  # before 0.10 it has no CUDA code, and from 2.11.1 any CUDA 13 serves
            return version >= ((2, 6) if is_arm else (0, 10)) and numbers(self.cuda) < (13, 2)
        return True

    @property
    def torchaudio_page(self) -> str | None:
        """PyPI has no torchaudio for Windows before 0.8."""
        is_missing = self.platform.startswith("windows") and numbers(self.torchaudio) < (0, 8)
        return f"{PYTORCH_WHEELS}/torch_stable.html" if is_missing else None

    def is_tagged(self, package: str) -> bool:
        """Whether the version has a `+cu...` tag. Without one, PyPI has another build of that version."""
        has_tags = package == "torch" or self.platform.endswith("x86_64")
        return "+" in self.install_spec and has_tags and self.shares_source(package)

    def pin(self, package: str, *, tagged: bool) -> str:
        """With `tagged`, a companion carries the CUDA tag wherever it has one, or pip may take another."""
        tag = f"+{self.variant}" if tagged and self.is_tagged(package) else ""
        return f"{package}=={getattr(self, package)}{tag}"

    def only_from(self, source: str) -> tuple[str, ...]:
        """The options that keep pip from PyPI. `--no-index` would also switch off an `--index-url`."""
        return (
            ("--index-url", source) if self.install_by == "index" else ("--no-index", "--find-links", source)
        )

    def pip_words(self, package: str) -> list[str]:
        """What makes pip take torch or a companion of this wheel's variant, and no other."""
        plain = self.pin(package, tagged=False)
        if package == "torchaudio" and self.torchaudio_page:
            return [plain, "--find-links", self.torchaudio_page]
        if self.pypi_default or not self.shares_source(package):
            return [plain]
        if self.install_by == "index":
            return [self.pin(package, tagged=True), *self.only_from(self.install_from)]
        if self.is_tagged(package):
            return [self.pin(package, tagged=True), "--find-links", self.install_from]
        return [plain, "--no-deps", *self.only_from(self.install_from)]


@cache
def all_builds() -> tuple[Build, ...]:
    return tuple(
        Build(
            row["torch"],
            row["variant"],
            row["package"],
            row["platform"],
            tuple(row["sass"].split()),
            tuple(row["maybe_sass"].split()),
            None if row["ptx"] == "?" else tuple(row["ptx"].split()),
            tuple(row["python"].split()),
            row["torchvision"],
            row["torchaudio"],
            row["pypi_default"] == "yes",
            row["advised"] == "yes",
            row["install_by"],
            row["install_from"],
            row["install_spec"],
            table.certainty(row["certainty"]),
        )
        for row in table.rows("builds")
    )


def of_release(torch: str) -> list[Build]:
    """The builds of a release: `1.7` means every 1.7.x. A nightly or source build has none."""
    if not re.fullmatch(r"[\d.]+(post\d+)?", torch):
        return []
    prefix = ".".join(str(part) for part in numbers(torch)[:3]) + "."
    return [build for build in all_builds() if f"{build.torch}.".startswith(prefix)]


def matching(facts: Facts) -> list[Build]:
    """Every official build that agrees with the facts. Empty if they name none, or an unknown one."""
    if facts.torch_backend not in (None, "cuda") or not (facts.torch or facts.torch_cuda):
        return []
    builds = of_release(facts.torch) if facts.torch else list(all_builds())
    builds = [
        build
        for build in builds
        if build.platform.startswith(facts.system or "") and build.platform.endswith(cards.machine_of(facts))
    ]
    builds = [build for build in builds if build.package == facts.installer] or builds
    if not facts.torch_cuda:
        return builds
    same_cuda = [build for build in builds if build.cuda == major_minor(facts.torch_cuda)]
    # A wheel ignores the cudatoolkit beside it, so only torch's own word can mean an unlisted build.
    return same_cuda if same_cuda or not facts.torch or facts.firm("torch_cuda", Trust.PRINTED) else builds


def companion(torch: str, package: str) -> str | None:
    """The torchvision or torchaudio wheel that pairs with `torch`. conda numbered some differently."""
    wheels = [build for build in of_release(torch) if build.package == "wheel"]
    return (getattr(wheels[-1], package) or None) if wheels else None


def needs_numpy_1(torch: str, system: str | None) -> bool:
    """Whether the official builds of this release predate NumPy 2. Those for Windows caught up later."""
    return numbers(torch) < ((2, 4, 1) if system == "windows" else (2, 3))
