"""An NVIDIA library cannot be found."""

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.causes.installation.toolkit_torch_mismatch import OTHER_LIBRARY
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Pip
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

_NAMES = r"(?:cu|nv|nccl)"
NOT_FOUND = Sign(
    Role.FAULT,
    r"could not load library libcu(?:dnn|blas)(?!.{0,300}(?:undefined symbol|libcuda\.so))",
    *(
        rf"lib{start}[\w-]{{0,40}}\.so[\d.\[\]-]{{0,30}}:? (?:cannot open shared object"
        rf"|not found in the system path|is not found or cannot be loaded)"
        for start in (
            "cudnn",
            "cublas",
            "cusparse",
            "cufft",
            "curand",
            "cusolver",
            "cupti",
            "cufile",
            "nvrtc",
            "nvtoolsext",
            "nvjitlink",
            "nvshmem",
            "nccl",
        )
    ),
    r"libcudart\.so(?:\.?\[0-9\])?:? (?:cannot open shared object|not found in the system path)",
    r"unable to load any of \{libcudnn",
    r"failed to open (?:lib)?nvrtc-builtins",
    r"could not (?:locate|load library) (?:cudnn|cublas|zlibwapi)\w{0,30}\.dll",
    r"library cublas64_\d+\.dll is not found",
    r"error loading .{0,200}?/(?:cudnn|cublas|cusparse|cufft|nvrtc|caffe2_nvrtc|c10_cuda"
    r"|torch_cuda)\w{0,30}\.dll",
    r"cudnn_status_sublibrary_loading_failed",
    unless=r"dso_loader|dlerror|winerror 1455|winerror 127|failed to load image python",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if library := hit.quoted(rf"\b((?:lib)?{_NAMES}[\w-]*\.(?:so(?:\.\d+)*|dll))"):
        lead.message = Text("the NVIDIA library `{library}` cannot be found", library=library)
        lead.details["library"] = library
    if hit.sign is OTHER_LIBRARY and case.under(hit, r"/torch/__init__\.py", 2):
        lead.add(Clue.STRONG, Text("torch itself asks for the library"), hit)


CAUSE = Cause(
    id="cuda-library-missing",
    title=Text("an NVIDIA library cannot be found"),
    why=Text(
        "torch's Linux wheels get these libraries from separate `nvidia-*` packages, which some installers "
        "skip; other packages expect them on the library path, in one exact major version"
    ),
    seen=(
        "ImportError: libcudnn.so.8: cannot open shared object file: No such file or directory",
        "Could not locate cudnn_ops64_9.dll. Please make sure it is in your library path!",
    ),
    fix=(
        Help(
            Text(
                "if torch needs it, reinstall the same torch with pip and `--force-reinstall`, which "
                "restores its `nvidia-*` packages"
            )
        ),
        Help(
            Text(
                "if another package needs it, install that package's build for your torch's CUDA version, "
                "or put the library's folder on `LD_LIBRARY_PATH` (`PATH` on Windows)"
            )
        ),
    ),
    wrong_fix=Text(
        "a link from another major version to the missing name loads, and then fails in stranger ways"
    ),
    check=Check(Text("to check, list the packages whose needs are not met"), Pip("check")),
    safety=Safety.ENVIRONMENT,
    traits=Trait.OF_CUDA_BUILDS,
    look_alikes=("cuda-library-shadowed", "toolkit-torch-mismatch", "driver-unavailable"),
    explains=("extension-not-built",),
    visible_in="machine",
    sources=("ld.so", "torch/__init__.py", "libcudnn"),
    precedence=2,
    signs={
        NOT_FOUND: Level.TELLING,
        OTHER_LIBRARY: Level.LIKELY,
        symptoms.CUDNN_START: Level.RARE,
        symptoms.CUDNN_NO_ALGORITHM: Level.OCCASIONAL,
    },
    weigh=weigh,
)
