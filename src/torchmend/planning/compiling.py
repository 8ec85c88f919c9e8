"""The toolkit and the targets to compile extensions with."""

from collections.abc import Iterable

from torchmend.knowledge.cuda import arch_lists, toolkit_wheels, toolkits
from torchmend.model.facts import Certainty
from torchmend.model.findings import Help
from torchmend.model.remedies import Setting, Terminal
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.constraints import Candidate, Request


def arch_list(candidate: Candidate, archs: Iterable[int]) -> str | None:
    return arch_lists.arch_list(archs, candidate.kit, candidate.build.torch)


def nvcc_serves(request: Request, candidate: Candidate) -> bool:
    """torch only warns of another minor version from 1.11 on, but the nvcc has to know the GPUs."""
    nvcc, build = request.facts.nvcc, candidate.build
    if nvcc is None or major_minor(nvcc) == build.cuda:
        return nvcc is not None
    own = toolkits.listed_or_presumed(major_minor(nvcc))
    is_near = numbers(nvcc)[:1] == numbers(build.cuda)[:1] and numbers(build.torch) >= (1, 11)
    return is_near and own is not None and request.cards.keys() <= own.archs


def has_a_toolkit(request: Request, candidate: Candidate) -> bool:
    in_wheels = request.options.installs_toolkit and toolkit_wheels.requirements(candidate.build.cuda, set())
    return bool(in_wheels) or nvcc_serves(request, candidate)


def rebuild_steps(request: Request, candidate: Candidate) -> list[Help]:
    facts, kit, steps = request.facts, candidate.kit, []
    if facts.nvcc and nvcc_serves(request, candidate):
        kit = toolkits.listed_or_presumed(major_minor(facts.nvcc)) or kit
    if candidate.build.basis == "presumed":
        steps.append(
            Help(Text("install the CUDA toolkit that torch was built with, and point CUDA_HOME at it"))
        )
    elif facts.nvcc is None:
        steps.append(
            Help(
                Text(
                    "install CUDA toolkit {cuda} and point `CUDA_HOME` at it; torch brings no nvcc",
                    cuda=kit.cuda,
                )
            )
        )
    elif major_minor(facts.nvcc) != kit.cuda:
        steps.append(
            Help(
                Text(
                    "install CUDA toolkit {cuda} and point `CUDA_HOME` at it; the present nvcc is {nvcc}",
                    cuda=kit.cuda,
                    nvcc=facts.nvcc,
                )
            )
        )
    is_known = candidate.build.basis != "presumed" and kit.certainty > Certainty.RECALLED
    if (
        is_known
        and facts.system != "windows"
        and (facts.gcc is None or numbers(facts.gcc)[:1] > (kit.max_gcc,))
    ):
        steps.append(
            Help(
                Text(
                    "compile with gcc {gcc} or older, the newest that CUDA {cuda} accepts",
                    gcc=kit.max_gcc,
                    cuda=kit.cuda,
                )
            )
        )
    targets = arch_list(candidate, request.cards)
    steps.append(
        Help(
            Text("delete any old `build` folder, then build the extensions again"),
            Setting({"TORCH_CUDA_ARCH_LIST": targets}) if targets else None,
            Terminal(facts.system),
        )
    )
    return steps
