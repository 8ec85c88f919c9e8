"""Compiled extensions, each judged apart from torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchmend.causes.install import REBUILD
from torchmend.causes.machine.common import (
    PROBED,
    PROBLEMS,
    Seen,
    card_evidence,
    file_name,
    finding,
    folder_of,
    in_scope,
    joined,
    known_cards,
    torch_evidence,
)
from torchmend.causes.machine.companions import companion_findings, companion_help
from torchmend.knowledge.cuda import shared_objects, toolkits
from torchmend.knowledge.cuda.arch_lists import arch_list, toolkit_of
from torchmend.knowledge.cuda.compatibility import JETSON_ARCHS, Fit, code_fit, judge_torch, sass_and_ptx
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.machine import Extension, Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text, some
from torchmend.model.versions import major_minor, numbers

# Their setup scripts fall back to a CPU build without a word when they find no toolkit or no card.
_MEANT_FOR_GPUS = frozenset({"mmcv", "detectron2", "maskrcnn_benchmark", "pytorch3d"})


def _runs(targets: tuple[str, ...], arch: int, *, with_ptx: bool = True) -> bool:
    sass, ptx = sass_and_ptx(targets)
    return code_fit(sass, ptx if with_ptx else (), arch) is Fit.RUNS


def _for_this_python(machine: Machine, one: Extension) -> bool:
    python = machine.facts.python
    return not python or one.built_for_python in (None, major_minor(python))


def _loadable(machine: Machine) -> list[Extension]:
    return [one for one in machine.extensions if _for_this_python(machine, one)]


def _siblings(machine: Machine, one: Extension) -> list[Extension]:
    return [other for other in _loadable(machine) if (other.place, other.package) == (one.place, one.package)]


def _is_companion(machine: Machine, one: Extension) -> bool:
    return one.place == "package" and any(other.name == one.package for other in machine.companions)


def _module(one: Extension) -> str:
    """With its folder where the name alone says little: many packages have a `_C`."""
    name = file_name(one.path).partition(".")[0]
    return f"{file_name(folder_of(one.path))}.{name}" if name.startswith("_") else name


def _name(one: Extension) -> str:
    name = file_name(one.path)
    return f"{one.package}: {name}" if one.place == "package" and not name.startswith(one.package) else name


def _location(machine: Machine, one: Extension) -> Location:
    root = machine.repository.path if machine.repository and one.place == "repository" else None
    return Location(one.path.removeprefix(root).lstrip("/\\").replace("\\", "/") if root else one.path)


def _rebuild(machine: Machine, one: Extension) -> Iterator[Help]:
    if _is_companion(machine, one) and (released := companion_help(machine, one.package)):
        yield released
        return
    if one.place == "jit":
        yield Help(Text("delete `{folder}`, and torch builds it again", folder=folder_of(one.path)))
        return
    if targets := arch_list(known_cards(machine), toolkit_of(machine.facts), machine.facts.torch):
        yield Help(
            Text(
                "name the cards to compile for, and remove any `-gencode` or `-arch` flag from the build "
                "script"
            ),
            Setting({"TORCH_CUDA_ARCH_LIST": targets}),
        )
    yield REBUILD
    if one.place == "package":
        yield Help(
            Text(
                "or, if `{package}` came as a wheel, install one made for this torch, CUDA and card",
                package=one.package,
            )
        )


def _damaged(machine: Machine, one: Extension) -> Iterator[Finding]:
    if one.damage:
        yield finding(
            "installed-package-edited" if one.place == "package" else "extension-not-built",
            Text(
                "`{name}` is {problem}, so it could not be judged and may not load",
                name=_name(one),
                problem=PROBLEMS[one.damage],
            ),
            severity="warning",
            help=[Help(Text("reinstall or rebuild it, after checking that the disk is not full"))],
        )


def _unmet_needs(machine: Machine, one: Extension) -> Iterator[Finding]:
    """Only the first of these is reported: a module that cannot load has one fault, and one cure."""
    facts, name = machine.facts, _name(one)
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
        yield finding(
            "companion-version-mismatch"
            if _is_companion(machine, one)
            else "cpu-only-torch"
            if needs_cuda
            else "extension-abi-mismatch",
            Text("`{name}` was built for a torch with CUDA, and this one has none", name=name)
            if needs_cuda
            else Text("`{name}` was built against another torch than {torch}", name=name, torch=facts.torch),
            *([needs] if of_torch else []),
            *([Evidence(lacks, PROBED)] if one.missing_symbols else []),
            torch_evidence(machine),
            help=_rebuild(machine, one),
        )
    elif other_cuda and one.links_torch:
        yield finding(
            "toolkit-torch-mismatch",
            Text(
                "`{name}` was built with CUDA {built}, and torch with {cuda}",
                name=name,
                built=one.cuda_runtime,
                cuda=facts.torch_cuda,
            ),
            *([needs] if of_nvidia else []),
            torch_evidence(machine),
            severity="error" if of_nvidia else "warning",
            help=_rebuild(machine, one),
        )
    elif of_nvidia:
        yield finding(
            "cuda-library-missing",
            Text("`{name}` needs {names}, which cannot be found", name=name, names=some(of_nvidia)),
            # Wheels that do not use torch often open their libraries themselves, from places of their own.
            severity="error" if one.links_torch or one.place != "package" else "warning",
            confidence="likely",
            help=[
                Help(
                    Text(
                        "install the CUDA toolkit that it was built with, and put its library folder on the "
                        "loader's path"
                    )
                ),
                *_rebuild(machine, one),
            ],
        )


def _wrong_targets(machine: Machine, one: Extension) -> Iterator[Finding]:
    code, facts = one.code, machine.facts
    unmet = {}
    for arch, gpu in known_cards(machine).items():
        if not code.targets or _runs(code.targets, arch):
            continue
        # A wheel made for many cards keeps some libraries for the newer ones, and chooses as it runs.
        if one.place == "package" and any(
            len(other.code.targets) > 2 and _runs(other.code.targets, arch)
            for other in _siblings(machine, one)
        ):
            continue
        if not _is_companion(machine, one) or judge_torch(facts, gpu).fit not in (
            Fit.CARD_TOO_NEW,
            Fit.CARD_TOO_OLD,
        ):
            unmet[arch] = gpu
    if not unmet:
        return
    sure = any(not _runs(code.other_targets, arch) and arch not in JETSON_ARCHS for arch in unmet)
    holds = [
        Evidence(Text("its kernels are compiled for {targets}", targets=", ".join(code.targets)), PROBED)
    ]
    if code.other_targets:
        holds.append(
            Evidence(
                Text("only some of its files also hold {targets}", targets=", ".join(code.other_targets)),
                PROBED,
            )
        )
    yield finding(
        "extension-wrong-arch",
        Text(
            "`{name}` has no kernels for your {gpu}",
            name=_name(one),
            gpu=", ".join(gpu.name for gpu in unmet.values()),
        ),
        *(card_evidence(machine.facts, gpu) for gpu in unmet.values()),
        *holds,
        severity="error" if sure else "warning",
        confidence="possible" if not sure else "confirmed" if facts.firm("gpus") else "likely",
        help=_rebuild(machine, one),
    )


def _ptx_too_new(machine: Machine, one: Extension) -> Iterator[Finding]:
    code, driver = one.code, machine.facts.driver
    kit = toolkits.toolkit(shared_objects.cuda_of_ptx_isa(code.ptx_isa)) if code.ptx_isa else None
    if kit is None or not driver or not numbers(driver) or kit.ptx_loads_on(driver):
        return
    for arch, gpu in known_cards(machine).items():
        if _runs(code.targets, arch) and not _runs(code.targets, arch, with_ptx=False):
            yield finding(
                "driver-too-old",
                Text(
                    "`{name}` has only PTX for your {gpu}, and driver {driver} is too old to compile it",
                    name=_name(one),
                    gpu=gpu.name,
                    driver=driver,
                ),
                card_evidence(machine.facts, gpu),
                Evidence(
                    Text(
                        "the PTX is from CUDA {cuda}, which needs driver {branch}",
                        cuda=kit.cuda,
                        branch=kit.driver_branch,
                    ),
                    PROBED,
                ),
                confidence="likely",
                help=_rebuild(machine, one),
            )
            return


def _without_gpu_code(machine: Machine, one: Extension) -> Iterator[Finding]:
    if machine.facts.torch_backend != "cuda" or not one.links_torch or one.code.targets or one.damage:
        return
    if one.place == "repository":
        sources = machine.repository.cuda_sources if machine.repository else ()
        here = _location(machine, one).path.rpartition("/")[0]
        source = next((path for path in sources if not here or path.startswith(f"{here}/")), None)
        others = [other for other in _loadable(machine) if other.place == "repository"]
        meant = source and Evidence(Text("there are CUDA sources beside it"), source)
    else:
        others = _siblings(machine, one)
        is_meant = one.package in _MEANT_FOR_GPUS or (
            _is_companion(machine, one) and one.package not in ("torchaudio", "torchtext")
        )
        meant = torch_evidence(machine) if is_meant and one.place == "package" else None
    if meant and not any(other.code.targets or other.damage for other in others):
        yield finding(
            "cpu-only-extension",
            Text("`{name}` was built without its CUDA kernels", name=_name(one)),
            Evidence(Text("it holds no GPU code"), PROBED),
            meant,
            severity="error" if machine.facts.gpus else "warning",
            confidence="likely" if one.place == "repository" else "confirmed",
            help=[
                *(
                    []
                    if _is_companion(machine, one)
                    else [
                        Help(
                            Text("many setup scripts need this to compile their kernels"),
                            Setting({"FORCE_CUDA": "1"}),
                        )
                    ]
                ),
                *_rebuild(machine, one),
            ],
        )


def _other_python(machine: Machine, one: Extension) -> Iterator[Finding]:
    importable = {_module(other) for other in _loadable(machine)}
    if one.place == "repository" and _module(one) not in importable:
        yield finding(
            "extension-not-built",
            Text(
                "`{name}` was built for Python {built}, and Python {python} will not import it",
                name=_name(one),
                built=one.built_for_python,
                python=major_minor(machine.facts.python or ""),
            ),
            confidence="likely",
            help=_rebuild(machine, one),
        )


_RULES: tuple[Callable[[Machine, Extension], Iterator[Finding]], ...] = (
    _damaged,
    _unmet_needs,
    _wrong_targets,
    _ptx_too_new,
    _without_gpu_code,
)


def extension_findings(machine: Machine) -> Iterator[Finding]:
    """One finding for each fault of a package or of the repository; its other files are `related`."""
    replaced = {name for name, found in companion_findings(machine).items() if found.severity == "error"}
    groups: dict[tuple[object, ...], list[tuple[Extension, Finding]]] = {}
    for one in machine.extensions:
        if one.place == "package" and one.package in replaced:
            continue
        for rule in _RULES if _for_this_python(machine, one) else (_other_python,):
            for found in rule(machine, one):
                key = (found.cause, found.severity, one.place, one.package if one.place == "package" else "")
                groups.setdefault(key, []).append((one, found))
    for (one, found), *rest in groups.values():
        related = tuple(_location(machine, other) for other, _ in rest)
        found = replace(found, location=_location(machine, one), related=related)
        if one.place == "jit":
            note = Text(
                "this is in torch's cache, which is rebuilt when the compiler's flags change, so it may be "
                "stale"
            )
            found = replace(found, severity="warning", notes=(*found.notes, note))
        yield found


def extensions_seen(machine: Machine) -> Seen:
    loadable = _loadable(machine)
    names = list(dict.fromkeys(one.package if one.place == "package" else _module(one) for one in loadable))
    parts = [
        Text("{count} read: {names}", count=len(loadable), names=some(names)) if names else Text("none found")
    ]
    if (
        no_card := any(one.code.targets for one in loadable)
        and not known_cards(machine)
        and in_scope(machine)
    ):
        parts.append(Text("their kernels were not compared with a card"))
    if unlinked := any(one.links_torch and not one.needs_checked for one in loadable):
        parts.append(Text("their symbols were not compared with torch's"))
    if machine.unsearched:
        parts.append(Text("too large to search to the end: {folders}", folders=some(machine.unsearched)))
    return Seen(
        joined(parts), not (no_card or unlinked or machine.unsearched or machine.facts.system == "macos")
    )
