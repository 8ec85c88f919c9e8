"""What the rules about compiled extensions share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from torchmend.causes.install import REBUILD
from torchmend.causes.installation.companion_version_mismatch.machine import companion_help, mismatches
from torchmend.causes.on_machine import file_name, folder_of, known_cards
from torchmend.knowledge.cuda.arch_lists import arch_list, toolkit_of
from torchmend.knowledge.cuda.compatibility import Fit, code_fit, sass_and_ptx
from torchmend.model.findings import Details, Finding, Help, Location
from torchmend.model.machine import Extension, Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text
from torchmend.model.versions import major_minor


def runs(targets: tuple[str, ...], arch: int, *, with_ptx: bool = True) -> bool:
    sass, ptx = sass_and_ptx(targets)
    return code_fit(sass, ptx if with_ptx else (), arch) is Fit.RUNS


def for_this_python(machine: Machine, one: Extension) -> bool:
    python = machine.facts.python
    return not python or one.built_for_python in (None, major_minor(python))


def loadable(machine: Machine) -> list[Extension]:
    return [one for one in machine.extensions if for_this_python(machine, one)]


def siblings(machine: Machine, one: Extension) -> list[Extension]:
    return [other for other in loadable(machine) if (other.place, other.package) == (one.place, one.package)]


def _is_for_another_torch(machine: Machine, one: Extension) -> bool:
    """A package may hold a library for each torch release, as DGL does, and open the one that it needs."""
    release = (machine.facts.torch or "").partition("+")[0]
    opened = re.sub(r"(?<=torch_)\d+\.\d+\.\d+(?=\.\w+$)", release, one.path)
    return opened != one.path and any(other.path == opened for other in machine.extensions)


def is_companion(machine: Machine, one: Extension) -> bool:
    return one.place == "package" and any(other.name == one.package for other in machine.companions)


def module_of(one: Extension) -> str:
    """With its folder where the name alone says little: many packages have a `_C`."""
    name = file_name(one.path).partition(".")[0]
    return f"{file_name(folder_of(one.path))}.{name}" if name.startswith("_") else name


def name_of(one: Extension) -> str:
    name = file_name(one.path)
    return f"{one.package}: {name}" if one.place == "package" and not name.startswith(one.package) else name


def location_of(machine: Machine, one: Extension) -> Location:
    root = machine.repository.path if machine.repository and one.place == "repository" else None
    return Location(one.path.removeprefix(root).lstrip("/\\").replace("\\", "/") if root else one.path)


def rebuilding(machine: Machine, one: Extension) -> Iterator[Help]:
    if is_companion(machine, one) and (released := companion_help(machine, one.package)):
        yield released
        return
    if one.place == "jit":
        yield Help(Text("delete `{folder}`, and torch builds it again", folder=folder_of(one.path)))
        return
    if targets := arch_list(known_cards(machine), toolkit_of(machine.facts), machine.facts.torch):
        yield Help(
            Text(
                "name the GPUs to compile for, and remove any `-gencode` or `-arch` flag from the build "
                "script"
            ),
            Setting({"TORCH_CUDA_ARCH_LIST": targets}),
        )
    yield REBUILD
    if one.place == "package":
        yield Help(
            Text(
                "or, if `{package}` came as a wheel, install one made for this torch, CUDA and GPU",
                package=one.package,
            )
        )


def each_extension(
    machine: Machine, judge: Callable[[Machine, Extension], Iterator[Finding]], *, of_this_python: bool = True
) -> Iterator[Finding]:
    """One finding for each fault of a package or of the repository; its other files are `related`."""
    replaced = {name for name, found in mismatches(machine).items() if found.severity == "error"}
    groups: dict[tuple[object, ...], list[tuple[Extension, Finding]]] = {}
    for one in machine.extensions:
        if one.place == "package" and (one.package in replaced or _is_for_another_torch(machine, one)):
            continue
        for found in judge(machine, one) if for_this_python(machine, one) == of_this_python else ():
            key = (found.cause, found.severity, one.place, one.package if one.place == "package" else "")
            groups.setdefault(key, []).append((one, found))
    for (one, found), *rest in groups.values():
        related = tuple(location_of(machine, other) for other, _ in rest)
        details: Details = {"package": one.package} if one.place == "package" else {}
        details |= {"extension": module_of(one), **found.details}
        found = replace(found, location=location_of(machine, one), related=related, details=details)
        if one.place == "jit":
            note = Text(
                "this is in torch's cache, which is rebuilt when the compiler's flags change, so it may be "
                "stale"
            )
            found = replace(found, severity="warning", notes=(*found.notes, note))
        yield found
