"""What was observed on a machine and in one of its Python environments. No conclusions.

Every field is also a key of the snapshot format (docs/check.md). A new field needs a default, so that
older snapshots still load.
"""

from typing import Literal

from torchmend.model.facts import Facts, Gpu
from torchmend.model.stored import Stored

DriverState = Literal["ready", "no-cards", "absent", "not-loaded", "mismatch", "denied", "hung", "failed"]
Place = Literal["package", "repository", "jit"]
Problem = Literal["truncated", "corrupt", "unreadable", "missing"]


class Card(Stored, frozen=True):
    """A GPU as the driver describes it. None means that the driver did not say."""

    gpu: Gpu
    memory_mib: int | None = None
    mig_instances: int | None = None  # None also when MIG is off
    compute_mode: Literal["default", "exclusive", "prohibited"] | None = None
    processes: int | None = None
    ecc_errors: int | None = None  # uncorrected, since the driver was loaded
    lost: bool = False
    mig_memory_mib: int | None = None  # of the instance that a process would get


class Selection(Stored, frozen=True):
    """What CUDA_VISIBLE_DEVICES leaves visible."""

    cards: tuple[int, ...] = ()  # positions in `Driver.cards`, once for each CUDA device
    stopped_at: str | None = None  # the entry that names no GPU; CUDA ignores it and all after it
    repeated: bool = False  # an entry occurs twice, which hides every GPU
    certain: bool = True  # False when CUDA may number unlike GPUs in another order than the driver


class Driver(Stored, frozen=True):
    state: DriverState
    source: str  # NVML or nvidia-smi
    message: str = ""  # the source's own words, when the state is not ready
    cards: tuple[Card, ...] = ()
    selection: Selection = Selection()
    waited: float | None = None  # seconds, when it hung


class Host(Stored, frozen=True):
    container: str | None = None  # docker, podman, kubernetes, apptainer or the like
    wsl: bool = False
    slurm: bool = False  # Slurm is installed, and this is not one of its jobs
    pci_cards: int | None = None  # NVIDIA display devices on the bus, with or without a driver
    shm_bytes: int | None = None


class Environment(Stored, frozen=True):
    python: str  # the interpreter, or the folder when it has none
    kind: Literal["venv", "uv", "conda", "system"] = "system"
    started: bool = True  # False: the interpreter cannot run here, so its folders were read instead
    on_path: bool = False  # a plain `python` starts it


class Tool(Stored, frozen=True):
    path: str
    version: str | None = None  # None: it did not run, or said something else
    family: str = ""  # of a host compiler: gcc, clang or msvc
    lacks: tuple[str, ...] = ()  # of an nvcc: the headers that torch includes, and that its toolkit has not


class WheelHeaders(Stored, frozen=True):
    """A folder of CUDA's headers that one of NVIDIA's wheels put into the environment."""

    path: str
    names: tuple[str, ...]  # those of them that torch includes


class Code(Stored, frozen=True):
    """The GPU code in one library. Targets are spelled as torch lists them: sm_86, compute_90."""

    targets: tuple[str, ...] = ()  # of the library's own kernels
    other_targets: tuple[str, ...] = ()  # found only in the rest of the file
    ptx_isa: str | None = None


class Extension(Stored, frozen=True):
    """A library outside torch that links to torch, holds GPU code or cannot be read."""

    path: str
    place: Place
    package: str = ""  # the top-level folder that holds it
    code: Code = Code()
    links_torch: bool = False
    built_for_python: str | None = None  # when the file name says
    cuda_runtime: str | None = None  # as the needed library's name gives it: 10.1, 11 or 12
    needs_checked: bool = False  # whether the next three were looked for
    missing_libraries: tuple[str, ...] = ()  # torch's and NVIDIA's only
    missing_symbols: tuple[str, ...] = ()  # of torch's; the first few
    missing_symbol_count: int = 0
    damage: Problem | None = None


class MissingLibrary(Stored, frozen=True):
    name: str
    needed_by: str


class Shadow(Stored, frozen=True):
    """The loader takes `loaded` in place of the environment's own copy."""

    loaded: str
    own: str | None  # None for the driver's library, which no environment ships
    variable: str  # LD_LIBRARY_PATH or LD_PRELOAD
    lacks: tuple[str, ...] = ()  # symbols that are needed, and that only the own copy has


class Damage(Stored, frozen=True):
    path: str
    problem: Problem


class Record(Stored, frozen=True):
    """torch's Python files against the hashes that its installer wrote down."""

    checked: int
    edited: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()


class TorchCopy(Stored, frozen=True):
    path: str
    version: str | None = None
    in_environment: bool = True  # False in the user's site folder, on PYTHONPATH and the like


class Torch(Stored, frozen=True):
    """The torch that `import torch` finds."""

    copy: TorchCopy
    hidden: tuple[TorchCopy, ...] = ()  # later on the import path
    registered: tuple[str, ...] = ()  # the versions that installers have recorded for its folder
    library: str | None = None  # where its targets were read
    damaged: tuple[Damage, ...] = ()
    linked: int | None = None  # NVIDIA libraries that the loader finds for it; None: not followed
    missing_libraries: tuple[MissingLibrary, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    compat_driver: str | None = None  # a forward-compatibility libcuda that the loader would take
    lacks_mkl_symbol: bool = False  # it imports iJIT_NotifyEvent, and no library of its own defines it
    record: Record | None = None


class Companion(Stored, frozen=True):
    """A package that is released for particular builds of torch."""

    name: str
    version: str
    variant: str | None = None  # cu118 or cpu
    requires_torch: str | None = None  # ==2.1.0
    compiled: bool = False


class Use(Stored, frozen=True):
    """A line of an installed package that needs something which a later release took away."""

    api: str  # as the table of removed APIs names it
    user: str
    path: str
    line: int


class Modules(Stored, frozen=True):
    """What `import` finds: top-level names, and dotted ones in a namespace that packages share."""

    names: tuple[str, ...]
    has_hooks: bool = False  # A `.pth` file runs code that may add more.
    among: int = 0  # In a snapshot, the edition of the table of import names to which `names` was cut.


class Repository(Stored, frozen=True):
    path: str
    cuda_sources: tuple[str, ...] = ()  # the first few `.cu` files


class Trial(Stored, frozen=True):
    """A matmul, a convolution and their backward, run on one device."""

    device: str
    outcome: Literal["passed", "failed", "wrong", "timed-out"]
    step: str  # the last one begun
    seconds: float
    output: str = ""


class Machine(Stored, frozen=True):
    facts: Facts
    environment: Environment
    host: Host = Host()
    driver: Driver | None = None  # None: not asked
    torch: Torch | None = None
    companions: tuple[Companion, ...] = ()
    uses: tuple[Use, ...] = ()
    extensions: tuple[Extension, ...] = ()
    unsearched: tuple[str, ...] = ()  # folders too large to search to the end
    nvcc: Tool | None = None
    compiler: Tool | None = None
    repository: Repository | None = None
    trials: tuple[Trial, ...] = ()
    modules: Modules | None = None  # None: not looked at
    other_nvccs: tuple[Tool, ...] = ()  # those that torch does not find by itself, such as a wheel's
    wheel_headers: tuple[WheelHeaders, ...] = ()
    lacks_python_h: bool = False
