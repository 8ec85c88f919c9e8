"""nvcc against torch, the GPUs and the host compiler.

A wheel brings its own CUDA, so none of this is a finding unless the repository has kernels to compile.
"""

from collections.abc import Iterator
from dataclasses import replace

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation import (
    header_not_found,
    host_compiler_unsupported,
    nvcc_dropped_arch,
    nvcc_too_old_for_gpu,
    toolkit_missing,
    toolkit_torch_mismatch,
)
from torchmend.causes.on_machine import card_evidence, gpu_details, in_scope, known_cards, torch_evidence
from torchmend.knowledge.cuda import toolkits
from torchmend.knowledge.cuda.arch_lists import target_for
from torchmend.knowledge.cuda.toolkits import Toolkit
from torchmend.model.facts import Certainty
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.machine import Machine
from torchmend.model.remedies import Install, Setting
from torchmend.model.text import Text
from torchmend.model.versions import numbers
from torchmend.planning.toolkit import Usable, toolkit_for


def _install_toolkit(machine: Machine) -> Help:
    if cuda := machine.facts.torch_cuda:
        return Help(Text("install the CUDA {cuda} toolkit, and point CUDA_HOME at it", cuda=cuda))
    return Help(Text("install the CUDA toolkit that torch was built with, and point CUDA_HOME at it"))


def _another_toolkit(machine: Machine) -> Iterator[Help]:
    """First what needs no administrator: a toolkit that is there, or NVIDIA's wheels."""
    found = toolkit_for(machine)
    if isinstance(found, Install):
        yield Help(Text("install NVIDIA's wheels of the compiler, which `torchmend mend` builds with"), found)
    elif isinstance(found, Usable) and "-packages/nvidia/" in found.home:
        yield Help(Text("`torchmend mend` builds with the compiler that NVIDIA's wheels have installed here"))
    elif isinstance(found, Usable):
        variables: dict[str, str | None] = {"CUDA_HOME": found.home}
        folders = [one.path for one in machine.wheel_headers if set(one.names) & set(found.lacks)]
        if folders:
            variables["CPATH"] = ":".join(folders)
        text = Text("build with the toolkit in `{home}`", home=found.home)
        if folders:
            text = Text("{step}, and the headers that came with torch", step=text)
        yield Help(text, Setting(variables))
    yield _install_toolkit(machine)


def obstacles(machine: Machine) -> Iterator[Finding]:
    facts, nvcc = machine.facts, machine.nvcc
    if machine.lacks_python_h:
        yield header_not_found.CAUSE.finding(
            Text("this Python has no `Python.h` to compile against"),
            help=[header_not_found.PYTHON_HEADERS],
            details={"name": "Python.h"},
        )
    if nvcc is None or nvcc.version is None:
        message = (
            Text("`{path}` does not run as nvcc", path=nvcc.path)
            if nvcc
            else Text("there is no nvcc to compile CUDA sources with")
        )
        yield toolkit_missing.CAUSE.finding(message, help=_another_toolkit(machine))
        return
    said = Evidence(Text("nvcc is {version}", version=nvcc.version), nvcc.path)
    if facts.torch_cuda and numbers(facts.torch_cuda)[:1] != numbers(nvcc.version)[:1]:
        yield toolkit_torch_mismatch.CAUSE.finding(
            Text(
                "nvcc is CUDA {nvcc}, and torch was built with {cuda}",
                nvcc=nvcc.version,
                cuda=facts.torch_cuda,
            ),
            said,
            torch_evidence(machine.facts),
            confidence="confirmed" if numbers(facts.torch or "") >= (1, 10) else "likely",  # 1.10 refuses
            help=_another_toolkit(machine),
        )
    elif nvcc.lacks:
        yield toolkit_missing.CAUSE.finding(
            Text("the toolkit of `{path}` lacks {headers}", path=nvcc.path, headers=", ".join(nvcc.lacks)),
            said,
            confidence="likely",
            help=_another_toolkit(machine),
        )
    if kit := toolkits.toolkit(nvcc.version):
        yield from _unknown_cards(machine, kit, said)
        yield from _host_compiler(machine, kit, said)


def _unknown_cards(machine: Machine, kit: Toolkit, said: Evidence) -> Iterator[Finding]:
    for arch, gpu in known_cards(machine).items():
        able = toolkits.compiling(arch)
        if arch in kit.archs:
            continue
        evidence = (said, card_evidence(machine.facts, gpu))
        if kit.has_dropped(arch):
            older = [
                Help(Text("use a toolkit up to CUDA {cuda}, with a torch built for it", cuda=one.cuda))
                for one in able[-1:]
            ]
            yield nvcc_dropped_arch.CAUSE.finding(
                Text("nvcc {nvcc} no longer compiles for your {gpu}", nvcc=kit.cuda, gpu=gpu.name),
                *evidence,
                help=older,
                details=gpu_details(gpu),
            )
            continue
        help_ = [
            Help(Text("use a toolkit from CUDA {cuda} on, with a torch built for it", cuda=one.cuda))
            for one in able[:1]
        ]
        relative = target_for(arch, kit, machine.facts.torch)
        if not relative.by_ptx:
            command = Setting({"TORCH_CUDA_ARCH_LIST": str(relative)})
            help_.insert(
                0, Help(Text("compile for sm_{arch}, which this GPU also runs", arch=relative.arch), command)
            )
        message = Text("nvcc {nvcc} does not know your {gpu}", nvcc=kit.cuda, gpu=gpu.name)
        yield nvcc_too_old_for_gpu.CAUSE.finding(
            message,
            *evidence,
            severity="error" if relative.by_ptx else "warning",
            help=help_,
            details=gpu_details(gpu),
        )


def _host_compiler(machine: Machine, kit: Toolkit, said: Evidence) -> Iterator[Finding]:
    compiler = machine.compiler
    if compiler is None and machine.facts.system == "linux":
        yield host_compiler_unsupported.CAUSE.finding(
            Text("nvcc needs gcc, and none was found"),
            said,
            help=[Help(Text("install gcc and g++ {newest} or older", newest=kit.max_gcc))],
        )
    elif compiler and compiler.family == "gcc" and numbers(compiler.version or "")[:1] > (kit.max_gcc,):
        yield host_compiler_unsupported.CAUSE.finding(
            Text(
                "nvcc {nvcc} accepts gcc up to {newest}, and this one is {gcc}",
                nvcc=kit.cuda,
                newest=kit.max_gcc,
                gcc=compiler.version,
            ),
            said,
            Evidence(Text("gcc is {version}", version=compiler.version), compiler.path),
            confidence="likely" if kit.certainty is Certainty.RECALLED else "confirmed",
            help=[
                Help(
                    Text("install gcc and g++ {newest}, and select them", newest=kit.max_gcc),
                    Setting({"CC": f"gcc-{kit.max_gcc}", "CXX": f"g++-{kit.max_gcc}"}),
                )
            ],
        )


def sources_to_compile(machine: Machine) -> tuple[str, ...]:
    usable = machine.repository and in_scope(machine) and machine.facts.torch_backend != "cpu"
    return (
        machine.repository.cuda_sources
        if machine.repository and usable and machine.environment.started
        else ()
    )


@rule("toolchain")
def unfit_to_build(machine: Machine, case: Case) -> Iterator[Finding]:
    """Where kernels have been compiled already, these would only stop the next build."""
    sources = sources_to_compile(machine)
    folders = {part for source in sources for part in source.split("/")}
    built = any(
        one.code.targets and (one.place == "repository" or one.package in folders)
        for one in machine.extensions
    )
    for found in obstacles(machine) if sources else ():
        evidence = (*found.evidence, Evidence(Text("the repository has CUDA sources"), sources[0]))
        found = replace(found, evidence=evidence, location=Location(sources[0]))
        if built or not machine.facts.gpus:
            found = replace(
                found, severity="warning", notes=(Text("this matters when its kernels are next compiled"),)
            )
        yield found
