"""What a repository asks for, what to install for it, and why nothing fits when nothing does."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from torchmend.model.findings import Help, Location, Report
from torchmend.model.needs import CodeDate, Created, FailedImport, LeftOut, Needs, Package, Step
from torchmend.model.remedies import Install, Installer, Terminal
from torchmend.model.span import Span

ConstraintKind = Literal["platform", "card", "driver", "python", "option", "declared", "source", "package"]


class Standing(IntEnum):
    """How much a pin says about what the authors ran. Of two that disagree, the higher wins."""

    ASIDE = 0  # a passing mention, or a file deep in the tree
    PROSE = 1  # a sentence in the README or the install guide
    CONTAINER = 2  # a Dockerfile
    GUIDE = 3  # an install command in the docs or a script, or a requirements file in a subfolder
    README = 4  # an install command in the top README, or an optional requirement
    DECLARED = 5  # a requirement that an installer would enforce


@dataclass(frozen=True)
class Pin:
    """A version that the repository names. `package` may also be `python` or `cuda`."""

    package: str
    span: Span
    location: Location
    standing: Standing

    def __str__(self) -> str:
        return f"{self.package}{self.span}"


@dataclass(frozen=True, kw_only=True)
class Bound:
    """The releases of `package` in which something that the source uses exists."""

    package: str
    span: Span
    api: str
    hard: bool  # only porting lifts it; otherwise a small edit does
    instead: str = ""  # what that edit writes
    back_in: str = ""  # the release that brought the name back
    asserted: bool = False  # the code checks this range itself
    locations: tuple[Location, ...]
    by_hand: tuple[Location, ...] = ()  # those of them that `fix` cannot edit
    unsafe: bool = False  # `fix` edits some of the others only with --unsafe
    is_overruled: bool = False  # the project's own requirements rule these releases out


@dataclass(frozen=True, kw_only=True)
class Project:
    """What was read from a repository. Locations are relative to it."""

    pins: tuple[Pin, ...] = ()
    bounds: tuple[Bound, ...] = ()
    uses: frozenset[str] = frozenset()  # torchvision, torchaudio, mmcv, mmcv.ops, tensorboard
    cuda_source: Location | None = None  # a sign that it compiles CUDA code of its own
    notes: tuple[str, ...] = ()  # what could not be read
    needs: Needs | None = None  # None: only torch is to be planned for

    def pins_of(self, *packages: str) -> list[Pin]:
        return [pin for pin in self.pins if pin.package in packages]

    def bounds_of(self, *packages: str) -> list[Bound]:
        return [bound for bound in self.bounds if bound.package in packages]


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The user's wishes, as opposed to facts."""

    installer: Installer = "pip"
    interpreter: str | None = "python"  # whose environment to install into; None makes a new one
    mirror: str | None = None  # of PyPI
    torch_mirror: str | None = None  # of https://download.pytorch.org/whl
    torch: str | None = None  # only this release or series
    mending: bool = False  # some torch is installed and has failed, so a build with a known gap is no cure
    only_pypi: bool = False  # PyTorch's own index is out of reach
    installs_toolkit: bool = False  # NVIDIA's wheels of one will be installed where there are any


@dataclass(frozen=True)
class Choice:
    """One decision of a plan, such as `numpy` and `<2`, and its reason."""

    name: str
    value: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Rest:
    """The part of a plan that comes after torch."""

    packages: tuple[Package, ...] = ()
    steps: tuple[Step, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    choices: tuple[Choice, ...] = ()
    cautions: tuple[str, ...] = ()
    needs_nvcc: bool = False


@dataclass(frozen=True)
class RequiredFix:
    text: str
    api: str
    locations: tuple[Location, ...]
    by_hand: bool = False  # `fix` cannot make it


@dataclass(frozen=True, kw_only=True)
class Plan:
    python: str
    torch: str
    variant: str
    torchvision: str | None  # None: not installed
    torchaudio: str | None
    mmcv: str | None  # a requirement, because the package has had two names
    caps: tuple[str, ...]  # requirements such as numpy<2
    toolkit: str  # the CUDA toolkit that extensions must be built with
    arch_list: str | None  # TORCH_CUDA_ARCH_LIST; None when no GPU is known
    installs: tuple[tuple[str, ...], ...]  # the arguments of each `pip install` for torch, in order
    install: Install  # those and `steps`, with the making of a new environment if one is needed
    terminal: Terminal
    rebuild: tuple[Help, ...]  # what to do before compiling the repository's extensions
    required_fixes: tuple[RequiredFix, ...]
    choices: tuple[Choice, ...]
    cautions: tuple[str, ...]
    manual_fixes: tuple[RequiredFix, ...] = ()  # also required, but `fix` cannot make them
    is_presumed: bool = False  # the release is newer than the tables, so its variant is a guess
    packages: tuple[Package, ...] = ()  # all else that the project needs
    steps: tuple[Step, ...] = ()  # They install those packages and mmcv, after `installs`.
    left_out: tuple[LeftOut, ...] = ()
    date: CodeDate | None = None
    own_installs: tuple[Help, ...] = ()  # for the repository's own packages, which `--create` does not run

    @property
    def commands(self) -> tuple[str, ...]:
        """To paste, in order."""
        return tuple(self.install.command(self.terminal).split("\n"))

    @property
    def interpreter(self) -> str:
        """The one that `commands` install into."""
        return self.install.interpreter(self.terminal)


@dataclass(frozen=True)
class Collision:
    """One of the constraints that no build meets together."""

    kind: ConstraintKind
    label: str  # "driver 470.86"
    text: str  # what it allows
    origin: str
    location: Location | None = None
    is_ceiling: bool = False  # it holds torch down, as old source does


@dataclass(frozen=True)
class WayOut:
    """Changes that together make a plan possible, and the build that it would then get."""

    kinds: tuple[ConstraintKind, ...]
    text: str
    torch: str
    variant: str
    python: str
    driver: str


@dataclass(frozen=True)
class Impasse:
    collisions: tuple[Collision, ...]  # without any one of them, the rest can be met
    ways_out: tuple[WayOut, ...]  # smallest first
    cautions: tuple[str, ...] = ()
    is_open: bool = False  # a build that the tables lack may end it
    jetson: str | None = None  # the name of the Jetson among the collisions, which NVIDIA builds torch for


@dataclass(frozen=True, kw_only=True)
class PlanReport(Report):
    """Without a plan, the findings say why. With `created`, they are those of the new environment."""

    plan: Plan | None
    impasse: Impasse | None = None
    created: str | None = None  # the new environment's interpreter
    environment: Created | None = None  # what was put into it
    failed_imports: tuple[FailedImport, ...] = ()

    @property
    def failed(self) -> bool:
        return super().failed or any(one.use.is_certain for one in self.failed_imports)
