"""What a repository's source says about builds, devices and batches. No conclusions.

Paths are relative to the repository. Offsets count characters in a file's text with plain line feeds.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchmend.model.facts import Certainty
from torchmend.model.findings import Frame, Location
from torchmend.model.needs import Declared
from torchmend.model.silences import Silences
from torchmend.model.span import Span, release
from torchmend.model.spot import Spot
from torchmend.model.text import Text
from torchmend.model.usage import Edit, Usage, Use

# aside: in an example or a module's own demo. count: a number of GPUs, which programs often cap.
Doubt = Literal["aside", "condition", "default", "count", "slurm", "unused"]


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Argument(NamedTuple):
    spot: Spot
    string: str | None  # its value, if it is a string literal


class CallSite(NamedTuple):
    function: str  # the dotted name, whatever it is called in the file
    spot: Spot
    arguments: Mapping[int | str, Argument]  # by position and by keyword
    is_certain: bool  # the program reaches it, and no test or handler stands around it


class ArchFlag(NamedTuple):
    """One `-arch` or `-gencode` flag, or one entry of TORCH_CUDA_ARCH_LIST."""

    spot: Spot  # with its quotes, when it is a whole Python string
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    form: Literal["item", "string", "words", "entry"]  # in a Python list, alone, in a command, in the list
    conditional: bool = False  # the script asks about versions, GPUs or variables first


class Targets(NamedTuple):
    """The architectures that one build is told to compile for."""

    flags: tuple[ArchFlag, ...]
    name: str  # of the module, or else of the file
    needed: bool  # the program imports what this builds
    by_torch: bool = False  # torch.utils.cpp_extension, which picks the targets when no flag does
    open_ended: bool = False  # more are worked out as the script runs
    own_toolkit: bool = False  # a container's build, which does not use this machine's nvcc
    optional: bool = False  # the program goes on without this build if it fails


class Launch(NamedTuple):
    """A `<<<...>>>` statement whose error nothing raises."""

    spot: Spot
    printed: bool  # the error is read, and then only printed
    form: Literal["statement", "unbraced", "macro"]


class EntryPoint(NamedTuple):
    """A host function that takes tensors and launches kernels."""

    name: str
    spot: Spot  # from its name to just after its opening brace
    tensor: str  # the parameter whose device the kernels need
    checked_at: int | None  # just after the function's opening check that this tensor is on a GPU


@dataclass(frozen=True, kw_only=True)
class NativeBuild:
    """An extension: the files that are compiled together, with their headers."""

    name: str
    modules: tuple[str, ...]  # the last part of each name that it is imported by; empty if unknown
    files: tuple[str, ...]
    script: str | None
    by_torch: bool  # built by torch.utils.cpp_extension, so torch's headers are at hand
    importers: tuple[str, ...]
    needed: bool  # the program, and not only a test or an example, imports it or may do so
    optional: bool = False  # the program goes on without it if its import, or its build as it runs, fails
    targets: tuple[Targets, ...] = ()
    entries: tuple[EntryPoint, ...] = ()
    unchecked: tuple[Launch, ...] = ()
    guarded: bool = False  # it selects a device somewhere, or all its Python callers do
    portable: Literal["offered", "in-place"] | None = None  # plain PyTorch for all its modules


# required: a main entry point cannot do without it. perhaps: another script, or only some runs, import it.
Need = Literal["required", "perhaps", "optional", "unused"]


class Compiled(NamedTuple):
    """A module that a `setup.py` compiles."""

    name: str  # dotted, as the script gives it
    folder: str  # of the script
    need: Need
    in_repository: bool  # The imports look for it where a build in place puts it.
    absent_folder: str = ""  # where that is, from `folder`, if the repository has no such folder
    has_cuda: bool = False
    script_imports: tuple[str, ...] = ()  # the top-level names; `Cython` also where it is only implied


class Mend(NamedTuple):
    """The rewrite of a mention."""

    splices: tuple[Splice, ...]
    needs: tuple[str, ...] = ()  # the imports or #includes that the new code needs
    risk: str = ""  # why it needs a look; empty if it changes nothing else
    before: tuple[str, tuple[Splice, ...]] | None = None  # a release, and the splices for those before it


SIDE_EFFECT = Text("an argument may have a side effect, which would come at another time, twice or never")
LOST_COMMENT = Text("a comment inside it would be lost")


class Mention(NamedTuple):
    """A use of something that only some releases of a package have."""

    package: str
    api: str  # the row of the table, which may stand for several names
    name: str
    span: Span
    back_in: str  # the release that brought a removed name back
    certainty: Certainty
    instead: str
    spot: Spot
    mend: Mend | None
    sure: bool = True  # False when it breaks only for some values, which the source does not show
    live: bool = True  # False in code that the program does not reach
    option: str = ""  # the option or choice that alone leads to it
    is_spare: bool = False  # in an extension that the program can do without

    def is_gone_from(self, version: str) -> bool:
        return version not in self.span and not (self.back_in and release(version) >= release(self.back_in))


class Demand(NamedTuple):
    """The releases of a package, or of Python, that the repository asks for."""

    package: str
    span: Span
    location: Location
    # asserted: the code stops outside them. listed: it goes on, but says that it is not supported.
    kind: Literal["asserted", "listed", "declared"]


class DeviceUse(NamedTuple):
    """A place that needs `cards` GPUs: the device number `cards - 1`, or that many processes."""

    spot: Spot
    cards: int
    kind: Literal["number", "processes", "selection"]  # selection: the first in CUDA_VISIBLE_DEVICES
    doubt: Doubt | None = None  # why a run may never come to it
    listed: tuple[int, ...] | None = None  # the file's own CUDA_VISIBLE_DEVICES
    allocated: int | None = None  # the GPUs on each node that its Slurm options ask for


class Chunks(NamedTuple):
    """A batch that is cut into pieces of set sizes, one for each GPU."""

    spot: Spot  # from the first size to the last
    sizes: tuple[int, ...]
    batch: int | None = None
    batch_spot: Spot | None = None
    devices: int | None = None  # the length of a list of devices beside it
    doubt: Doubt | None = None


class TotalBatch(NamedTuple):
    """A batch size that is shared out among the GPUs."""

    spot: Spot
    size: int
    exact: bool  # the program insists on equal shares
    shared_at: Location | None  # None: in a library that the repository uses


class Unplaced(NamedTuple):
    """DistributedDataParallel in a program that never selects its process's GPU."""

    spot: Spot
    bare: Spot | None  # the model's move to the current GPU, as in `.cuda()`
    doubt: Doubt | None = None
    uses_current: bool = True  # False if the program names the GPU wherever it uses one


class Stray(NamedTuple):
    """A program that imports an extension, and puts tensors on a GPU that is not the current one."""

    build: str  # its name
    spot: Spot
    by_rank: bool  # by DistributedDataParallel, and not by a fixed device number


class Lookback(NamedTuple):
    """A call at or before a traceback's line that launches an extension's kernels, or a loss's."""

    spot: Spot
    steps: int  # statements with calls, back from the failing one, which is 0
    via: tuple[Location, ...]  # the calls that lead on from it to the kernels
    build: NativeBuild | None  # None: a loss that indexes by label


class Trace(NamedTuple):
    """A traceback, laid over the repository."""

    places: Mapping[Frame, Spot]  # of the frames that are in it, outermost first
    calls: tuple[Lookback, ...]  # the last extension call and the last loss, the later one first


class Home(NamedTuple):
    """Where the repository has a module."""

    root: str  # the folder that must be on the import path
    project: str = ""  # the folder whose `setup.py` installs it
    is_portable: bool = False  # It is an extension that is not built, and plain PyTorch can stand in for it.


@dataclass(frozen=True, kw_only=True)
class Source:
    files_read: int = 0
    has_code: bool = True  # and not only prose
    ignored: tuple[str, ...] = ()  # the files and folders that the user left out
    builds: tuple[NativeBuild, ...] = ()
    compiled: Callable[[], tuple[Compiled, ...]] = tuple  # is read when it is first asked for
    is_dead: Callable[[str], bool] = lambda _: False  # A file lies in a folder that nothing leads to.
    targets: tuple[Targets, ...] = ()  # every build's, and those of shell scripts and Dockerfiles
    mentions: tuple[Mention, ...] = ()
    demands: tuple[Demand, ...] = ()
    flash_attention: Spot | None = None  # where it is required, or imported with no fallback
    devices: tuple[DeviceUse, ...] = ()
    chunks: tuple[Chunks, ...] = ()
    batches: tuple[TotalBatch, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()
    strays: tuple[Stray, ...] = ()
    calls: Callable[..., Iterable[CallSite]] = lambda *_: ()  # finds the calls of these dotted names
    usage: Callable[[], Usage] = Usage  # is read when it is first asked for
    edit: Callable[[Use, Edit], Mend | None] = lambda *_: None  # None if the use's form does not allow it
    declared: Callable[[], tuple[Declared, ...]] = tuple  # every package that the project names
    home_of: Callable[[str], Home | None] = lambda _: None  # finds a module by its dotted name
    defines: Callable[[str], bool] = lambda _: False  # a function, or a class that inherits no parameters
    definers: Callable[[str], list[str]] = lambda _: []  # the files that define a function or a class
    silences: Silences = field(default_factory=Silences)
    notes: tuple[str, ...] = ()
