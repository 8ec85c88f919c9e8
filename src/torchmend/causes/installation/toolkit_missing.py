"""There is no nvcc, or no CUDA headers, to build with."""

from collections.abc import Iterator

from torchmend.causes import install
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety, Trait
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

_ABSENT = r"(?:no such file|没有那个文件|file not found)"
NO_TOOLKIT = Sign(
    Role.FAULT,
    r"cuda_home environment variable is not set",
    r"cuda_home does not exist",
    r"nvcc(?:\.exe)?:? (?:command not found|not found|no such file|未找到命令|没有那个文件"
    r"|is not recognized|不是内部或外部命令)",
    r"no such file or directory: [\w/.:-]{0,200}nvcc",
    r"command nvcc not found",
    r"nvcc binary could not be located",
    r"nvcc was not found",
    r"failed to find nvcc",
    r"specify cuda_toolkit_root_dir",
    r"no cmake_cuda_compiler could be found",
    r"could not find (?:nvcc|cuda(?:toolkit)? \(missing)",
    r"cuda_toolkit_root_dir not found",
    r"no cuda toolset found",
    r"cannot find -lcudart",
)
NO_HEADERS = Sign(
    Role.FAULT,
    rf"error: (?:cuda(?:_runtime(?:_api)?|_fp16|_bf16|_profiler_api)?|cusparse|cublas(?:_v2|lt)?|cusolverdn"
    rf"|curand(?:_kernel)?|crt/host_\w+|thrust/[\w/]+)\.h:? {_ABSENT}",
    rf"error: (?:nv/target|cub/cub\.cuh):? {_ABSENT}",
    r"cannot open (?:include|source) file:? (?:cuda(?:_runtime(?:_api)?)?|cusparse|cublas_v2"
    r"|crt/host_\w+)\.h",
    r"无法打开包括文件:? (?:cuda(?:_runtime(?:_api)?)?|cusparse|cublas_v2)\.h",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NO_HEADERS:
        lead.message = Text("the compiler cannot find the CUDA toolkit's headers")
    if hit.near(r":/usr/local/cuda[\w.-]*/bin/nvcc") and hit.quoted(r"['\"](:/|/[^'\"]+:/)"):
        lead.notes.append(Text("`CUDA_HOME` holds a colon, but it must name one folder"))


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if cuda := case.facts.torch_cuda:
        yield Help(
            Text(
                "install the full CUDA toolkit {cuda}, and point `CUDA_HOME` at the folder that holds "
                "`bin/nvcc`",
                cuda=cuda,
            )
        )
        yield CAUSE.fix[1]


CAUSE = Cause(
    id="toolkit-missing",
    title=Text("there is no CUDA toolkit to build with"),
    why=Text(
        "torch's wheels and conda's `cudatoolkit` hold the libraries that run CUDA code, but not the "
        "compiler and headers that build it"
    ),
    seen=(
        "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root.",
        "ops.cpp:3:10: fatal error: cuda_runtime_api.h: No such file or directory",
        "/bin/sh: 1: nvcc: not found",
    ),
    fix=(
        Help(Text("install the CUDA toolkit that `torch.version.cuda` names, and point `CUDA_HOME` at it")),
        Help(Text("in Docker, start from a `devel` image, not a `runtime` one")),
    ),
    check=install.SHOW_NVCC,
    safety=Safety.ENVIRONMENT,
    traits=Trait.OF_CUDA_BUILDS | Trait.COMPILING,
    look_alikes=("cpu-only-torch", "cuda-library-missing"),
    explains=("extension-not-built",),
    visible_in="machine",
    sources=("torch/utils/cpp_extension.py", "gcc"),
    signs={NO_TOOLKIT: Level.TELLING, NO_HEADERS: Level.TELLING},
    weigh=weigh,
    advise=advise,
)
