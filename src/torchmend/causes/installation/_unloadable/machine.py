"""Extensions that cannot be loaded. What is lacking tells which of several causes it is."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation import (
    companion_version_mismatch,
    cpu_only_torch,
    cuda_library_missing,
    extension_abi_mismatch,
    extension_not_built,
    installed_package_edited,
    toolkit_torch_mismatch,
)
from torchmend.causes.installation._binaries import each_extension, is_companion, name_of, rebuilding
from torchmend.causes.on_machine import PROBED, PROBLEMS, torch_evidence
from torchmend.knowledge.cuda import shared_objects
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.machine import Extension, Machine
from torchmend.model.text import Text, some


def _damaged(machine: Machine, one: Extension) -> Iterator[Finding]:
    if one.damage:
        cause = installed_package_edited.CAUSE if one.place == "package" else extension_not_built.CAUSE
        yield cause.finding(
            Text(
                "`{name}` is {problem}, so it could not be judged and may not load",
                name=name_of(one),
                problem=PROBLEMS[one.damage],
            ),
            severity="warning",
            help=[Help(Text("reinstall or rebuild it, after checking that the disk is not full"))],
        )


def _unmet_needs(machine: Machine, one: Extension) -> Iterator[Finding]:
    """Only the first of these is reported: a module that cannot load has one fault, and one cure."""
    facts, name = machine.facts, name_of(one)
    of_torch = [library for library in one.missing_libraries if shared_objects.is_torch_library(library)]
    of_nvidia = [library for library in one.missing_libraries if library not in of_torch]
    needs = Evidence(
        Text("it needs {names}, which cannot be found", names=some(one.missing_libraries)), PROBED
    )
    other_cuda = (
        one.cuda_runtime
        and facts.torch_cuda
        and not f"{facts.torch_cuda}.".startswith(f"{one.cuda_runtime}.")
    )
    if of_torch or one.missing_symbols:
        lacks = Text(
            "this torch lacks {count} of its symbols, such as `{symbol}`",
            count=one.missing_symbol_count,
            symbol=next(iter(one.missing_symbols), ""),
        )
        needs_cuda = facts.torch_backend == "cpu" and any("cuda" in library for library in of_torch)
        cause = cpu_only_torch.CAUSE if needs_cuda else extension_abi_mismatch.CAUSE
        yield (companion_version_mismatch.CAUSE if is_companion(machine, one) else cause).finding(
            Text("`{name}` was built for a torch with CUDA, and this one has none", name=name)
            if needs_cuda
            else Text("`{name}` was built against another torch than {torch}", name=name, torch=facts.torch),
            *([needs] if of_torch else []),
            *([Evidence(lacks, PROBED)] if one.missing_symbols else []),
            torch_evidence(machine.facts),
            help=rebuilding(machine, one),
        )
    elif other_cuda and one.links_torch:
        yield toolkit_torch_mismatch.CAUSE.finding(
            Text(
                "`{name}` was built with CUDA {built}, and torch with {cuda}",
                name=name,
                built=one.cuda_runtime,
                cuda=facts.torch_cuda,
            ),
            *([needs] if of_nvidia else []),
            torch_evidence(machine.facts),
            severity="error" if of_nvidia else "warning",
            help=rebuilding(machine, one),
        )
    elif of_nvidia:
        yield cuda_library_missing.CAUSE.finding(
            Text("`{name}` needs {names}, which cannot be found", name=name, names=some(of_nvidia)),
            # Wheels that do not use torch often open their libraries themselves, from places of their own.
            severity="error" if one.links_torch or one.place != "package" else "warning",
            confidence="likely",
            details={"library": of_nvidia[0]},
            help=[
                Help(
                    Text(
                        "install the CUDA toolkit that it was built with, and put its library folder on the "
                        "loader's path"
                    )
                ),
                *rebuilding(machine, one),
            ],
        )


@rule("extensions", turn=0)
def damaged_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _damaged)


@rule("extensions", turn=1)
def unmet_needs_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _unmet_needs)
