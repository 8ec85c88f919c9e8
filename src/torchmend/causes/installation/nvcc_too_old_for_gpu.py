"""nvcc rejects an architecture that is newer than itself."""

from collections.abc import Iterator

from torchmend.causes import install
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety, Trait
from torchmend.causes.installation import _rejected_arch
from torchmend.knowledge.cuda import toolkits
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Setting
from torchmend.model.text import Text


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    lead.message = Text("nvcc is too old to compile for sm_{arch}", arch=_rejected_arch.rejected_arch(hit))
    _rejected_arch.judge(case, hit, lead, dropped=False)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if lead.hit is None:
        return
    arch = _rejected_arch.rejected_arch(lead.hit)
    if accepting := toolkits.compiling(arch):
        yield Help(
            Text(
                "install CUDA toolkit {cuda} or later, of the same major version as torch's, and point "
                "`CUDA_HOME` at it",
                cuda=accepting[0].cuda,
            )
        )
    kit = toolkits.toolkit(case.facts.nvcc)
    if arch in (86, 89) and (kit is None or 80 in kit.archs):
        yield Help(
            Text(
                "or, with nvcc 11.0 or later, build for sm_80, whose code also runs on sm_{arch}", arch=arch
            ),
            Setting({"TORCH_CUDA_ARCH_LIST": "8.0"}),
        )


CAUSE = Cause(
    id="nvcc-too-old-for-gpu",
    title=Text("nvcc is older than the GPU that it must compile for"),
    why=Text(
        "torch asks nvcc for code for the GPU in the machine, and a toolkit knows only the GPUs released "
        "before it"
    ),
    seen=(
        "nvcc fatal   : Unsupported gpu architecture 'compute_89'",
        "ptxas fatal   : Value 'sm_120' is not defined for option 'gpu-name'",
    ),
    fix=(
        Help(
            Text(
                "install a newer CUDA toolkit, of the same major version as torch's, and point `CUDA_HOME` "
                "at it"
            )
        ),
    ),
    wrong_fix=Text(
        "the CUDA version in `nvidia-smi` is the driver's limit, not the toolkit in use, so a new driver "
        "will not help"
    ),
    check=install.SHOW_NVCC,
    safety=Safety.ENVIRONMENT,
    traits=Trait.COMPILING,
    look_alikes=("nvcc-dropped-arch", "gpu-newer-than-torch"),
    visible_in="source",
    sources=("nvcc", "ptxas"),
    signs={_rejected_arch.REJECTED: Level.USUAL},
    weigh=weigh,
    advise=advise,
)
