"""The torch build, or a library inside it, predates the card."""

from __future__ import annotations

from torchmend.causes import hints, install, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Safety, Trait
from torchmend.causes.installation import _card_fit
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.cuda.compatibility import Fit
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text
from torchmend.model.versions import numbers

NVRTC = Sign(
    Role.FAULT,
    r"invalid value for --gpu-architecture",
    r"is not a recognized processor for this target",
)
OLD_CUDA = Sign(Role.WARNING, r"requires cuda_version >= \d+ (?:for|to work)")
UNKNOWN_ARCH = Sign(Role.FAULT, r"unknown cuda arch \((?P<capability>\d\d?\.\d)")

_LIBRARIES = (
    symptoms.CUDNN_FAILED,
    symptoms.CUDNN_START,
    symptoms.CUDNN_INTERNAL,
    symptoms.CUBLAS_FAILED,
    symptoms.CUBLAS_START,
    symptoms.INVALID_ARGUMENT,
)
_QUIRKS = {
    "libraries": (_LIBRARIES, Text("the cuDNN and cuBLAS of {torch} are known to fail on this card")),
    "nvrtc": (
        (NVRTC,),
        Text("{torch} runs its ready kernels on this card, but cannot compile new ones for it"),
    ),
    "cufft": ((symptoms.CUFFT_FAILED,), Text("the cuFFT of {torch} is known to fail on this card")),
}


def inspect(case: Case, lead: Lead) -> None:
    if found := _card_fit.misfit(case, lead, Fit.CARD_TOO_NEW):
        gpu, verdict = found
        usual = Text("{torch} is too old for your {gpu}", torch=_card_fit.torch_name(case), gpu=gpu.name)
        lead.message = _card_fit.headline(case, gpu, usual)
        if verdict.breaks("everything"):
            lead.notes.append(
                Text(
                    "simple operations may work after a long stall, but its cuDNN and cuBLAS have no code "
                    "for the card"
                )
            )


def _weigh_quirks(case: Case, hit: Hit, lead: Lead) -> bool:
    for gpu, verdict in case.verdicts.items():
        for part, (signs, text) in _QUIRKS.items():
            if verdict.fit is not Fit.CARD_TOO_NEW and verdict.breaks(part) and hit.sign in signs:
                torch = _card_fit.torch_name(case)
                lead.message = Text("{torch} is too old for your {gpu}", torch=torch, gpu=gpu.name)
                _card_fit.cite_card(case, lead, gpu)
                lead.add(65, Text(text.template, torch=torch), _card_fit.torch_origin(case))
                return True
    return False


def _weigh_by_age(case: Case, hit: Hit, lead: Lead) -> None:
    """With half of the facts: a new card, or an old torch, makes the pair likelier to clash."""
    facts = case.facts
    if case.verdicts:
        gpu = max(case.verdicts, key=lambda gpu: gpu.arch or 0)
        arch = gpu.arch or 0
        if arch < 75:
            lead.doubt(5)
        elif arch >= 100 or (
            arch >= 80 and hit.sign in (symptoms.NO_KERNEL, symptoms.CUDNN_FAILED, symptoms.CUFFT_FAILED)
        ):
            text = Text("the GPU is {name}, sm_{arch}", name=gpu.name, arch=arch)
            lead.add(30 if arch >= 100 else 15, text, facts.where("gpus"))
    elif (known := builds.matching(facts)) and all(numbers(build.cuda) < (11,) for build in known):
        text = Text(
            "{torch} predates every card from the RTX 30 series and the A100 on",
            torch=_card_fit.torch_name(case),
        )
        lead.add(20, text, _card_fit.torch_origin(case))


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if _weigh_quirks(case, hit, lead):
        return
    if hit.says("recognized processor") and not hit.near(r"sm_\d"):
        lead.doubt(0)
        return
    if hit.sign is UNKNOWN_ARCH and numbers(hit.values["capability"]) < (7, 5):
        lead.doubt(0)
        return
    if hit.sign is symptoms.NO_KERNEL and hints.extension_raised(case, hit):
        lead.doubt(30)
    prior = lead.weight
    inspect(case, lead)
    if lead.message:
        if hit.sign in (symptoms.ILLEGAL_ACCESS, symptoms.CRASH):
            lead.doubt(70)
    elif hit.sign in (NVRTC, UNKNOWN_ARCH, OLD_CUDA):
        lead.weight, lead.ruled_out = prior, None  # ready kernels run, and these are about compiling
    elif lead.weight == prior:
        _weigh_by_age(case, hit, lead)
    if (
        hit.sign is _card_fit.UNSUPPORTED
        and any(gpu.arch == 121 for gpu in case.verdicts)
        and hit.near(r"\(12\.0\)")
    ):
        lead.doubt(0)  # sm_120 code runs on 12.1, whatever the warning says


CAUSE = Cause(
    id="gpu-newer-than-torch",
    title=Text("this torch build is older than the card"),
    why=Text(
        "a torch build holds machine code for the cards of its day, and so do the cuDNN, cuBLAS and cuFFT "
        "inside it; on a later card it fails at the first kernel, or stalls for minutes and fails in a "
        "library"
    ),
    seen=(
        "GPU 0: NVIDIA GeForce RTX 5090\ntorch==2.5.1+cu124\nRuntimeError: CUDA error: no kernel image is "
        "available for execution on the device",
        "NVIDIA A100-SXM4-40GB with CUDA capability sm_80 is not compatible with the current PyTorch "
        "installation.\nThe current PyTorch install supports CUDA capabilities sm_37 sm_50 sm_60 sm_70.",
        "GPU 0: NVIDIA GeForce RTX 3060\ntorch==1.2.0\nRuntimeError: cuDNN error: "
        "CUDNN_STATUS_EXECUTION_FAILED",
        "RuntimeError: nvrtc: error: invalid value for --gpu-architecture (-arch)",
    ),
    fix=(
        Help(
            Text(
                "install a torch built for a CUDA that knows the card: at least 11.1 for the RTX 30 series, "
                "11.8 for "
                "the RTX 40 series and the H100, 12.8 for the RTX 50 series"
            )
        ),
    ),
    wrong_fix=_card_fit.NEWER_TOOLKIT,
    check=install.KERNEL_RUNS,
    safety=Safety.ENVIRONMENT,
    traits=Trait.SYNCHRONOUS,
    look_alikes=("extension-wrong-arch", "gpu-older-than-torch", "gpu-out-of-memory"),
    visible_in="build",
    sources=("torch/cuda/__init__.py", "torch/utils/cpp_extension.py", "libcudart", "libnvrtc"),
    signs={
        NVRTC: 88,
        UNKNOWN_ARCH: 75,
        OLD_CUDA: 85,
        _card_fit.UNSUPPORTED: 60,
        symptoms.NO_KERNEL: 45,
        symptoms.CUDNN_FAILED: 40,
        symptoms.CUBLAS_FAILED: 38,
        symptoms.CUFFT_FAILED: 55,
        symptoms.CUDNN_START: 28,
        symptoms.CUDNN_INTERNAL: 20,
        symptoms.CUDNN_NO_ALGORITHM: 15,
        symptoms.CUDNN_REFUSED: 12,
        symptoms.CUBLAS_START: 12,
        symptoms.CUBLAS_REFUSED: 25,
        symptoms.CUBLAS_INVALID: 8,
        symptoms.SOLVER_FAILED: 30,
        symptoms.INVALID_ARGUMENT: 28,
        symptoms.UNKNOWN_ERROR: 5,
        symptoms.NCCL_CUDA: 22,
        symptoms.ILLEGAL_ACCESS: 0,
        symptoms.CRASH: 0,
        symptoms.HANG: 0,
    },
    weigh=weigh,
    inspect=inspect,
    advise=_card_fit.advise,
)
