"""The installer's arguments for a build."""

import re
from collections.abc import Sequence
from dataclasses import replace

from torchmend.knowledge import wheels
from torchmend.knowledge.cuda import builds, horizon
from torchmend.knowledge.cuda.builds import COMPANIONS, PYTORCH_WHEELS, Build
from torchmend.model.errors import InputError
from torchmend.model.needs import Package, Step
from torchmend.model.plan import PlanOptions
from torchmend.model.remedies import Install, Words
from torchmend.model.span import release
from torchmend.model.text import Text
from torchmend.planning.constraints import Candidate, Request, verdict
from torchmend.planning.packages import Mmcv


def check_mirror(option: str, address: str) -> None:
    """Plans get pasted into bug reports, so an address with a password is refused and never echoed."""
    if re.match(r"(?:\w+://)?[^/]*@", address):
        raise InputError(
            Text(
                "the address given to {option} holds a login; keep that in `.netrc` and leave it out",
                option=option,
            )
        )
    if not re.fullmatch(r"(?:https?://[^\s/]|file:///)\S*", address) or not address.isprintable():
        raise InputError(
            Text(
                "{option} needs an address that starts with https://, http:// or file:///, not `{address}`",
                option=option,
                address=address,
            )
        )


def _family(request: Request, build: Build, tagged: bool) -> dict[str, str]:
    """The requirement for torch and for each companion. Beyond the tables, pip picks the companions."""
    wanted = {"torch": True, "torchvision": build.torchvision, "torchaudio": request.wants_torchaudio}
    packages = [package for package in wanted if wanted[package]]
    if build.basis == "listed":
        return {package: build.pin(package, tagged=tagged) for package in packages}
    pins = request.project.pins_of(*COMPANIONS) if request.project else []
    later = {
        pin.package: str(pin)
        for pin in reversed(pins)
        if pin.span.low and pin.span.low > release(horizon.newest(pin.package))
    }
    return {name: build.install_spec if name == "torch" else later.get(name, name) for name in packages}


def companions(request: Request, build: Build) -> dict[str, str]:
    """The companions' releases, as far as they are known before pip has run."""
    if build.basis == "installed":
        return {name: request.facts.packages[name] for name in COMPANIONS if name in request.facts.packages}
    named = _family(request, build, False) if build.basis == "listed" else {}
    return {name: getattr(build, name) for name in COMPANIONS if name in named}


def _replaces_same_release(request: Request, build: Build) -> bool:
    """pip takes `torch==2.5.1` as met by 2.5.1+cpu, so another variant must be asked for by its tag."""
    facts, options = request.facts, request.options
    same = facts.torch == build.torch or (facts.torch is None and options.mending)
    differs = facts.torch_backend not in (None, "cuda") or facts.torch_cuda != build.cuda
    return options.interpreter is not None and same and differs


def _trusted(address: str | None) -> Words:
    """pip ignores a plain-HTTP address unless its host is named."""
    host = re.match(r"http://([^/]+)", address or "")
    return ("--trusted-host", host[1]) if host else ()


def from_mirror(options: PlanOptions) -> Words:
    return ("--index-url", options.mirror, *_trusted(options.mirror)) if options.mirror else ()


def at_mirror(address: str, options: PlanOptions) -> str:
    """One of PyTorch's addresses, on the user's mirror if there is one."""
    return (options.torch_mirror or PYTORCH_WHEELS).rstrip("/") + address.removeprefix(PYTORCH_WHEELS)


def missing_companions(request: Request) -> list[str]:
    used = request.project.uses if request.project else frozenset()
    return [name for name in COMPANIONS if name in used and name not in request.facts.packages]


def _beside_installed(request: Request, build: Build, caps: Sequence[str]) -> list[Words]:
    """pip leaves alone what is there. The pin keeps it from trading torch for a companion's sake."""
    options, added = request.options, missing_companions(request)
    if not added or not horizon.is_later("torch", build.torch):  # no index has those of one's own build
        return [(build.install_spec, *caps, *from_mirror(options))]
    source = ("--extra-index-url", at_mirror(build.install_from, options), *_trusted(options.torch_mirror))
    return [(build.install_spec, *added, *caps, *source, *from_mirror(options))]


def _torch_installs(request: Request, build: Build, caps: Sequence[str]) -> list[Words]:
    if build.basis == "installed":
        return _beside_installed(request, build, caps)
    options, mirror = request.options, from_mirror(request.options)
    replaces = _replaces_same_release(request, build)
    again = ("--force-reinstall",) if replaces else ()
    # What PyPI offers of an unlisted release may be the very CUDA build that has to go.
    may_be_pypis = build.basis == "presumed" and request.facts.torch_cuda is not None
    if build.pypi_default and not (replaces and (build.is_tagged("torch") or may_be_pypis)):
        return [(*_family(request, build, False).values(), *caps, *mirror, *again)]
    family = _family(request, build, True)
    source, trusted = at_mirror(build.install_from, options), _trusted(options.torch_mirror)
    own = [package for package in family if build.shares_source(package)]
    everything = (*family.values(), *caps)
    # PyTorch's index holds all that torch 2 depends on, but not every release that a cap may need.
    needs_pypi = caps or options.mirror or len(own) < len(family)
    if not all(map(build.is_tagged, own)):
        # PyPI has another build under the very same version, so it must be out of reach for these.
        alone = () if build.install_by == "index" else ("--no-deps",)
        force = () if build.is_tagged("torch") else again
        first = (*(family[package] for package in own), *alone, *build.only_from(source), *trusted, *force)
        page = build.torchaudio_page if "torchaudio" in family else None
        links = ("--find-links", at_mirror(page, options), *trusted) if page else ()
        return [first, (*everything, *links, *mirror)] if alone or needs_pypi else [first]
    if build.install_by == "find-links":
        return [(*everything, "--find-links", source, *trusted, *mirror)]
    return [(*everything, "--extra-index-url" if needs_pypi else "--index-url", source, *trusted, *mirror)]


def mmcv_steps(request: Request, build: Build, caps: Sequence[str], mmcv: Mmcv | None) -> list[Step]:
    """Caps are repeated, or this step could lift them."""
    if mmcv is None:
        return []
    mirror = from_mirror(request.options)
    package = Package(name=mmcv.name, specifier=f"=={mmcv.version}", version=mmcv.version)
    step = Step(packages=(package,), held=tuple(caps), options=mirror, may_fail=mmcv.compiled)
    if mmcv.prebuilt:
        return [replace(step, options=("--find-links", wheels.mmcv_page(build), *mirror))]
    if mmcv.compiled:  # its setup.py imports torch, and silently builds no operators without it
        return [build_tools(request.options), replace(step, options=("--no-build-isolation", *mirror))]
    return [step]


def build_tools(options: PlanOptions) -> Step:
    return Step(packages=(Package(name="wheel"), Package(name="ninja")), options=from_mirror(options))


def installs(request: Request, build: Build, caps: Sequence[str]) -> list[Words]:
    """The arguments of each `pip install` for torch and its companions."""
    return _torch_installs(request, build, [cap for cap in caps if not cap.startswith("yapf")])


def held_family(request: Request, build: Build) -> Words:
    """What keeps a later step from trading torch for another package's sake."""
    if build.basis == "installed":
        return (build.install_spec,)
    return tuple(pin for name, pin in _family(request, build, False).items() if name != "torchaudio")


def upgrade_pip(options: PlanOptions) -> Words:
    """The pip inside an old Python misreads newer wheels' tags and can settle on the wrong release."""
    return ("--upgrade", "pip", *from_mirror(options))


def conda_twin(request: Request, candidate: Candidate) -> Build | None:
    """The same build on the pytorch channel. A mirror of PyPI means that the user wants wheels."""
    options, wheel = request.options, candidate.build
    if options.installer != "conda" or options.mirror or options.torch_mirror:
        return None
    for build in builds.of_release(wheel.torch):
        same = (build.package, build.variant, build.platform) == ("conda", wheel.variant, wheel.platform)
        fits = all(verdict(build, arch).fit is verdict(wheel, arch).fit for arch in request.cards)
        if same and fits and candidate.python in build.python:
            return build
    return None


def remedy(
    request: Request, candidate: Candidate, caps: Sequence[str], later: Sequence[Step], arch_list: str | None
) -> Install:
    options, build = request.options, candidate.build
    steps = installs(request, build, caps)
    conda: Words = ()
    if twin := conda_twin(request, candidate):
        channels = [word for channel in twin.install_from.split() for word in ("-c", channel)]
        _, *pins = _family(request, twin, False).values()
        others = [*pins, *(cap for cap in caps if not cap.startswith("yapf"))]
        conda = ("-y", *twin.install_spec.split(), *others, builds.CONDA_MKL, *channels)
        steps = []
    steps += [step.arguments(options.installer) for step in later]
    if options.installer == "uv" and request.needs and request.needs.configures_uv:
        steps = [(*words, "--no-config") for words in steps]  # or the repository could name another index
    compiles = any("--no-build-isolation" in step.options for step in later)
    install = Install(tuple(steps), conda, arch_list=arch_list if compiles else None)
    if options.interpreter is not None and options.installer != "conda":
        return install
    steps[:0] = [upgrade_pip(options)] * (options.installer == "pip")
    name = f"torch-{build.torch}-{build.variant}"
    return replace(install, steps=tuple(steps), python=candidate.python, name=name)
