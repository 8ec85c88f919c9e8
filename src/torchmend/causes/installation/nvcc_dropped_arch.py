"""nvcc rejects an architecture that it no longer supports."""

from collections.abc import Iterator

from torchmend.causes import install
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety, Trait
from torchmend.causes.installation import _rejected_arch
from torchmend.knowledge.cuda import toolkits
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.text import Text

_REMOVE = Help(
    Text(
        "remove that architecture from the `-gencode` and `-arch` flags in the build files, and from "
        "`TORCH_CUDA_ARCH_LIST`"
    )
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    lead.message = Text(
        "the build asks for sm_{arch}, which this nvcc has dropped", arch=_rejected_arch.rejected_arch(hit)
    )
    _rejected_arch.judge(case, hit, lead, dropped=True)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if lead.hit is None:
        return
    arch = _rejected_arch.rejected_arch(lead.hit)
    needed = any((gpu.arch or 0) // 10 == arch // 10 and gpu.arch != 75 for gpu in case.verdicts)
    if not needed:
        yield _REMOVE
    if (needed or not case.verdicts) and (accepting := toolkits.compiling(arch)):
        yield Help(
            Text(
                "to build for an sm_{arch} GPU, use CUDA toolkit {cuda} or earlier",
                arch=arch,
                cuda=accepting[-1].cuda,
            )
        )


CAUSE = Cause(
    id="nvcc-dropped-arch",
    title=Text("the build asks for an architecture that nvcc has dropped"),
    why=Text(
        "old build files list every GPU of their day, and nvcc stops at one that it has dropped: 2.x in "
        "CUDA 9, 3.0 in 11, 3.5 and 3.7 in 12, and all below 7.5 in 13"
    ),
    seen=(
        "nvcc fatal   : Unsupported gpu architecture 'compute_30'",
        "/usr/local/cuda-13.0/bin/nvcc -arch=sm_61 -c ops.cu\nnvcc fatal   : Unsupported gpu architecture "
        "'sm_61'",
    ),
    fix=(_REMOVE,),
    wrong_fix=Text("a newer toolkit will not bring it back"),
    check=install.SHOW_NVCC,
    safety=Safety.SAFE,
    traits=Trait.COMPILING,
    look_alikes=("nvcc-too-old-for-gpu",),
    visible_in="source",
    sources=("nvcc",),
    signs={_rejected_arch.REJECTED: Level.USUAL},
    weigh=weigh,
    advise=advise,
)
