"""The toolkit that compiles for a machine's GPUs with its torch: one that is there, or NVIDIA's wheels."""

import re
from typing import NamedTuple

from torchmend.knowledge.cuda import arch_lists, toolkit_wheels, toolkits
from torchmend.knowledge.cuda.toolkits import Toolkit
from torchmend.model.machine import Machine, Tool
from torchmend.model.remedies import Install, pip_install
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers


class Usable(NamedTuple):
    home: str  # the folder that holds `bin/nvcc`
    cuda: str
    arch_list: str  # for TORCH_CUDA_ARCH_LIST; empty if no GPU is known
    lacks: tuple[str, ...] = ()  # the headers that a build has to take from the wheels beside torch


def _archs(machine: Machine) -> set[int]:
    return {gpu.arch for gpu in machine.facts.gpus if gpu.arch}


def _in_wheels(machine: Machine) -> set[str]:
    return {name for folder in machine.wheel_headers for name in folder.names}


def _not_in_wheels(machine: Machine, nvcc: Tool) -> list[str]:
    """The headers that a toolkit lacks, and cannot take from the wheels that came with torch."""
    borrowed = _in_wheels(machine) - {toolkit_wheels.COMPILERS_OWN}
    return [name for name in nvcc.lacks if name not in borrowed]


def _unfit_release(machine: Machine, kit: Toolkit) -> Text | None:
    facts, compiler = machine.facts, machine.compiler
    for gpu in facts.gpus:
        if not gpu.arch or gpu.arch in kit.archs:
            continue
        if kit.has_dropped(gpu.arch):
            return Text("nvcc {nvcc} no longer compiles for your {gpu}", nvcc=kit.cuda, gpu=gpu.name)
        if arch_lists.target_for(gpu.arch, kit, facts.torch).by_ptx:
            return Text("nvcc {nvcc} does not know your {gpu}", nvcc=kit.cuda, gpu=gpu.name)
    if compiler and compiler.family == "gcc" and numbers(compiler.version or "")[:1] > (kit.max_gcc,):
        return Text(
            "nvcc {nvcc} accepts gcc up to {newest}, and this one is {gcc}",
            nvcc=kit.cuda,
            newest=kit.max_gcc,
            gcc=compiler.version,
        )
    return None


def _judged(machine: Machine, nvcc: Tool, cuda: str) -> Usable | Text:
    kit, torch = toolkits.listed_or_presumed(nvcc.version), machine.facts.torch
    if not nvcc.version or kit is None:
        return Text("`{path}` does not run as nvcc", path=nvcc.path)
    compared = 2 if numbers(torch or "")[:2] == (1, 10) else 1  # 1.10 refuses another minor version too
    if numbers(kit.cuda)[:compared] != numbers(cuda)[:compared]:
        return Text("nvcc is CUDA {nvcc}, and torch was built with {cuda}", nvcc=kit.cuda, cuda=cuda)
    if lacking := _not_in_wheels(machine, nvcc):
        return Text("the toolkit of `{path}` lacks {headers}", path=nvcc.path, headers=", ".join(lacking))
    home = re.sub(r"[/\\][^/\\]+[/\\][^/\\]+$", "", nvcc.path)
    targets = arch_lists.arch_list(_archs(machine), kit, torch)
    return _unfit_release(machine, kit) or Usable(home, kit.cuda, targets or "", nvcc.lacks)


def host_obstacle(machine: Machine) -> Text | None:
    """What stops any build, with CUDA or without."""
    if machine.compiler is None:
        return Text("there is no C++ compiler")
    return Text("this Python has no `Python.h` to compile against") if machine.lacks_python_h else None


def from_wheels(machine: Machine) -> Install | Text:
    """NVIDIA's wheels of the toolkit that torch was built with, or why they cannot serve."""
    cuda, present = machine.facts.torch_cuda or "", _in_wheels(machine)
    kit = toolkits.listed_or_presumed(cuda)
    requirements = toolkit_wheels.requirements(cuda, present)
    if not kit or not requirements or machine.facts.system != "linux":
        return Text(
            "NVIDIA's wheels make a toolkit only for CUDA 13 on Linux, so install the CUDA {cuda} toolkit",
            cuda=major_minor(cuda),
        )
    if not present.issuperset(toolkit_wheels.LIBRARY_HEADERS):
        return Text(
            "this torch did not come with NVIDIA's wheels, so install the CUDA {cuda} toolkit", cuda=kit.cuda
        )
    return _unfit_release(machine, kit) or pip_install(*requirements)


def toolkit_for(machine: Machine) -> Usable | Install | Text:
    """After an `Install`, probe the environment again and ask once more. A `Text` says why there is none."""
    cuda = machine.facts.torch_cuda
    if not cuda or machine.facts.torch_backend not in (None, "cuda"):
        return Text("this torch is not built for CUDA, so it cannot compile CUDA sources")
    if obstacle := host_obstacle(machine):
        return obstacle
    found = [one for one in (machine.nvcc, *machine.other_nvccs) if one]
    found.sort(key=lambda one: one.version != major_minor(cuda))
    verdicts = [_judged(machine, one, cuda) for one in found]
    if usable := next((one for one in verdicts if isinstance(one, Usable)), None):
        return usable
    wheels = from_wheels(machine)
    if isinstance(wheels, Install) or not verdicts or verdicts[0] == wheels:
        return wheels
    return Text("{first}; {second}", first=verdicts[0], second=wheels)
