"""Packages that must pair with torch, and dependencies that have moved past it."""

from __future__ import annotations

from collections.abc import Iterator

from torchmend.causes.install import pip
from torchmend.causes.machine.common import Seen, finding, torch_evidence
from torchmend.knowledge import libraries
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.libraries.schema import within
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.machine import Companion, Machine
from torchmend.model.remedies import Install
from torchmend.model.text import Text
from torchmend.model.versions import cuda_of_tag, major_minor, numbers

_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def _paired(machine: Machine, name: str) -> str | None:
    torch = machine.facts.torch
    return builds.companion(torch, name) if torch and name in builds.COMPANIONS else None


def companion_help(machine: Machine, name: str) -> Help | None:
    """Installs the release that pairs with this torch, from where this torch came. None if unknown."""
    facts, version = machine.facts, _paired(machine, name)
    if version is None or facts.installer == "conda":
        return None
    wheels = [build for build in builds.matching(facts) if build.package == "wheel"]
    if facts.torch_backend == "cpu":
        source = [f"{name}=={version}", "--index-url", _CPU_INDEX]
    elif not wheels:
        return None
    else:
        source = wheels[0].pip_words(name)
    text = Text("install the {name} that was released with torch {torch}", name=name, torch=facts.torch)
    return Help(text, pip("--no-deps", "--force-reinstall", *source))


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


def _metadata(machine: Machine, text: Text) -> Evidence:
    return Evidence(text, machine.environment.python)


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
    own = [other for other in machine.extensions if (other.place, other.package) == ("package", one.name)]
    broken = any(other.missing_symbols for other in own)
    paired = _paired(machine, one.name)
    if one.requires_torch and not _accepts(one.requires_torch, machine.torch.copy.version or facts.torch):
        same_series = major_minor(one.requires_torch.lstrip("=")) == major_minor(facts.torch)
        return finding(
            "companion-version-mismatch",
            message,
            _metadata(machine, Text("it asks for `torch{wanted}`", wanted=one.requires_torch)),
            torch_evidence(machine),
            severity="error" if broken or (one.compiled and not same_series) else "warning",
            help=help_,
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
        return finding(
            "companion-version-mismatch",
            message,
            Evidence(
                Text("that torch was released with {name} {version}", name=one.name, version=paired),
                Text("tables"),
            ),
            torch_evidence(machine),
            confidence="confirmed" if broken else "likely",
            help=help_,
        )
    built = cuda_of_tag(one.variant[2:]) if one.variant and one.variant != "cpu" else None
    if built and facts.torch_cuda and _refuses_cuda(one, built, facts.torch_cuda):
        return finding(
            "companion-version-mismatch",
            Text(
                "{name} was built for CUDA {built}, and torch for {cuda}",
                name=one.name,
                built=built,
                cuda=facts.torch_cuda,
            ),
            _metadata(
                machine, Text("{name} is {version}", name=one.name, version=f"{one.version}+{one.variant}")
            ),
            torch_evidence(machine),
            help=help_,
        )
    return None


def _refuses_cuda(one: Companion, built: str, cuda: str) -> bool:
    """These packages compare CUDA versions with torch when imported; some releases the minor too."""
    ours, torchs = numbers(built)[:2], numbers(cuda)[:2]
    if not one.compiled or ours == torchs:
        return False
    library = libraries.all_libraries().get(one.name)
    return ours[:1] != torchs[:1] or bool(library and within(one.version, library.checks_cuda_minor))


def companion_findings(machine: Machine) -> dict[str, Finding]:
    return {one.name: found for one in machine.companions if (found := _mismatch(machine, one))}


def _removed_apis(machine: Machine) -> Iterator[Finding]:
    packages = machine.facts.packages
    for use in machine.uses:
        row = libraries.change_named(use.api)
        if row is None or row.package not in packages:
            continue
        version = packages[row.package]
        if not row.is_missing_from(version):
            continue
        # torch imports these two modules only on demand, so they matter only where they will be used.
        if use.api == "distutils.version" and "tensorboard" not in packages:
            continue
        to_build = machine.repository is not None and bool(machine.repository.cuda_sources)
        at_import = use.user != "torch" or (to_build and use.api == "pkg_resources.packaging")
        yield finding(
            "dependency-too-new",
            Text(
                "{user} needs `{api}`, which {package} {version} no longer has",
                user=use.user,
                api=use.api,
                package=row.package,
                version=version,
            ),
            _metadata(machine, Text("{name} is {version}", name=row.package, version=version)),
            severity="error" if at_import else "warning",
            confidence="confirmed" if at_import else "likely",
            at=[Location(use.path, use.line)],
            help=[
                Help(
                    Text("go back to a {package} that has it", package=row.package),
                    pip(row.requirement),
                )
            ],
        )


def _too_new_for_torch(machine: Machine) -> Iterator[Finding]:
    facts = machine.facts
    torch, numpy, mkl = facts.torch or "", facts.packages.get("numpy", ""), facts.packages.get("mkl", "")
    official = bool(builds.of_release(torch))  # a build of one's own may use any NumPy
    if numbers(torch) and builds.needs_numpy_1(torch, facts.system) and numbers(numpy) >= (2,):
        yield finding(
            "dependency-too-new",
            Text(
                "torch {torch} was built for NumPy 1, and cannot exchange arrays with NumPy {numpy}",
                torch=facts.torch,
                numpy=numpy,
            ),
            _metadata(machine, Text("{name} is {version}", name="numpy", version=numpy)),
            confidence="confirmed" if official else "likely",
            help=[Help(Text("go back to NumPy 1"), pip("numpy<2"))],
        )
    if machine.torch and machine.torch.lacks_mkl_symbol and mkl:
        yield finding(
            "dependency-too-new",
            Text("torch needs `iJIT_NotifyEvent`, which MKL {mkl} no longer has", mkl=mkl),
            _metadata(machine, Text("{name} is {version}", name="mkl", version=mkl)),
            help=[
                Help(
                    Text("go back to a {package} that has it", package="MKL"),
                    Install(conda=(builds.CONDA_MKL,)),
                )
            ],
        )


def package_findings(machine: Machine) -> Iterator[Finding]:
    yield from companion_findings(machine).values()
    yield from _removed_apis(machine)
    yield from _too_new_for_torch(machine)


def packages_seen(machine: Machine) -> Seen:
    packages = machine.facts.packages
    names = [f"{one.name} {one.version}" for one in machine.companions]
    names += [
        f"{name} {packages[name]}"
        for name, one in libraries.all_libraries().items()
        if one.shown and name in packages
    ]
    return Seen(", ".join(names) or Text("none that must pair with torch"))
