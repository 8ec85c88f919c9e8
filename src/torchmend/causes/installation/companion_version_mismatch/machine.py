"""The installed packages that must pair with torch."""

from collections.abc import Iterable, Sequence

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.companion_version_mismatch import CAUSE
from torchmend.causes.on_machine import installed, torch_evidence
from torchmend.knowledge import libraries
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.libraries.schema import within
from torchmend.model.findings import Details, Evidence, Finding, Help
from torchmend.model.machine import Companion, Machine
from torchmend.model.remedies import pip_install
from torchmend.model.text import Text
from torchmend.model.versions import cuda_of_tag, major_minor, numbers

_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def _paired(machine: Machine, name: str) -> str | None:
    torch = machine.facts.torch
    return builds.companion(torch, name) if torch and name in builds.COMPANIONS else None


def companion_words(machine: Machine, name: str) -> Sequence[str] | None:
    """Names the release that pairs with this torch, from where this torch came. None if unknown."""
    facts, version = machine.facts, _paired(machine, name)
    if version is None or facts.installer == "conda":
        return None
    wheels = [build for build in builds.matching(facts) if build.package == "wheel"]
    if facts.torch_backend == "cpu":
        return [f"{name}=={version}", "--index-url", _CPU_INDEX]
    return wheels[0].pip_words(name) if wheels else None


def companion_help(machine: Machine, name: str) -> Help | None:
    if not (source := companion_words(machine, name)):
        return None
    text = Text(
        "install the {name} that was released with torch {torch}", name=name, torch=machine.facts.torch
    )
    return Help(text, pip_install("--no-deps", "--force-reinstall", *source))


def _accepts(requirement: str, version: str) -> bool:
    """What cannot be parsed is accepted."""
    if requirement == f"=={version.partition('+')[0]}":
        return True
    from packaging.specifiers import SpecifierSet  # slow to import, and most pins are met exactly
    from packaging.version import Version

    try:
        found = Version(version)
        wanted = SpecifierSet(requirement)
    except ValueError:
        return True
    return wanted.contains(found, prereleases=True) or wanted.contains(found.base_version)


def _mismatch(machine: Machine, one: Companion) -> Finding | None:
    facts = machine.facts
    if not facts.torch or machine.torch is None:
        return None
    help_ = [
        companion_help(machine, one.name)
        or Help(Text("install the build of {name} that was made for this torch and CUDA", name=one.name))
    ]
    message = Text(
        "{name} {version} does not pair with torch {torch}",
        name=one.name,
        version=one.version,
        torch=facts.torch,
    )
    details: Details = {"package": one.name, "version": one.version}
    own = [other for other in machine.extensions if (other.place, other.package) == ("package", one.name)]
    broken = any(other.missing_symbols for other in own)
    paired = _paired(machine, one.name)
    if one.requires_torch and not _accepts(one.requires_torch, machine.torch.copy.version or facts.torch):
        same_series = major_minor(one.requires_torch.lstrip("=")) == major_minor(facts.torch)
        return CAUSE.finding(
            message,
            Evidence(
                Text("it asks for `torch{wanted}`", wanted=one.requires_torch), machine.environment.python
            ),
            torch_evidence(machine.facts),
            severity="error" if broken or (one.compiled and not same_series) else "warning",
            help=help_,
            details=details,
        )
    is_release = one.version.replace(".", "").isdecimal()
    if (
        not one.requires_torch
        and one.name == "torchvision"
        and one.compiled
        and is_release
        and paired
        and major_minor(paired) != major_minor(one.version)
    ):
        return CAUSE.finding(
            message,
            Evidence(
                Text("that torch was released with {name} {version}", name=one.name, version=paired),
                Text("tables"),
            ),
            torch_evidence(machine.facts),
            confidence="confirmed" if broken else "likely",
            help=help_,
            details=details,
        )
    built = cuda_of_tag(one.variant[2:]) if one.variant and one.variant != "cpu" else None
    if built and facts.torch_cuda and _refuses_cuda(one, built, facts.torch_cuda):
        return CAUSE.finding(
            Text(
                "{name} was built for CUDA {built}, and torch for {cuda}",
                name=one.name,
                built=built,
                cuda=facts.torch_cuda,
            ),
            installed(machine, one.name, f"{one.version}+{one.variant}"),
            torch_evidence(machine.facts),
            help=help_,
            details=details,
        )
    return None


def _refuses_cuda(one: Companion, built: str, cuda: str) -> bool:
    """These packages compare CUDA versions with torch when imported; some releases the minor too."""
    ours, torchs = numbers(built)[:2], numbers(cuda)[:2]
    if not one.compiled or ours == torchs:
        return False
    library = libraries.all_libraries().get(one.name)
    return ours[:1] != torchs[:1] or bool(library and within(one.version, library.checks_cuda_minor))


def mismatches(machine: Machine) -> dict[str, Finding]:
    return {one.name: found for one in machine.companions if (found := _mismatch(machine, one))}


@rule("packages")
def unpaired(machine: Machine, case: Case) -> Iterable[Finding]:
    return mismatches(machine).values()
