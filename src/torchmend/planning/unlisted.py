"""Builds that the tables lack: the one that is installed, and releases after the tables' end."""

from collections.abc import Iterator

from torchmend.knowledge.cuda import builds, horizon
from torchmend.knowledge.cuda.builds import COMPANIONS, FAMILY, PYTORCH_WHEELS, Build
from torchmend.knowledge.cuda.compatibility import sass_and_ptx
from torchmend.model.facts import Certainty, Facts
from torchmend.model.plan import Bound, Pin, PlanOptions
from torchmend.model.span import Span, release
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.aim import Aim


def is_installed(build: Build, facts: Facts) -> bool:
    return build.basis != "presumed" and (build.torch, build.cuda) == (facts.torch, facts.torch_cuda)


def _plain(platform: str, torch: str) -> Build | None:
    """What a user gets who names no variant: PyPI's build, or on Windows that for the newest CUDA."""
    listed = [b for b in builds.of_release(torch) if (b.package, b.platform) == ("wheel", platform)]
    return max(listed, key=lambda b: (b.advised, b.pypi_default, numbers(b.cuda)), default=None)


def _installed(facts: Facts, platform: str, last: Build) -> Build | None:
    """A later release, a nightly, NVIDIA's build or one's own, judged by the kernels in its files."""
    if not (facts.torch and facts.torch_cuda and facts.python and facts.torch_backend == "cuda"):
        return None
    if any(b.platform == platform and is_installed(b, facts) for b in builds.of_release(facts.torch)):
        return None
    is_later = horizon.is_later("torch", facts.torch)
    if not facts.torch_archs and not is_later:
        return None
    variant = "cu" + major_minor(facts.torch_cuda).replace(".", "")
    build = last._replace(
        torch=facts.torch,
        variant=variant,
        python=(major_minor(facts.python),),
        torchvision=facts.packages.get("torchvision", last.torchvision if is_later else ""),
        torchaudio=facts.packages.get("torchaudio", last.torchaudio if is_later else ""),
        install_from=f"{PYTORCH_WHEELS}/{variant}",
        install_spec=f"torch=={facts.torch}",
        certainty=Certainty.RECALLED,
        basis="installed",
    )
    if not facts.torch_archs:
        return build
    sass, ptx = sass_and_ptx(facts.torch_archs)
    return build._replace(sass=tuple(sass), ptx=tuple(ptx), certainty=Certainty.MEASURED)


def _later_floors(aim: Aim) -> dict[str, str]:
    """The lower bounds that no release in the tables meets."""
    demands: list[Bound | Pin] = [*aim.pins, *aim.declared, *aim.bounds]
    floors = sorted((one.span.low, one.package) for one in demands if one.span.low)
    dotted = {package: ".".join(map(str, low)) for low, package in floors if package in (*FAMILY, "python")}
    return {package: low for package, low in dotted.items() if horizon.is_later(package, low)}


def _wanted(facts: Facts, options: PlanOptions, aim: Aim) -> Iterator[tuple[str, Span]]:
    """The unlisted releases that the options, the repository or the machine call for, and their ranges."""
    if options.torch:
        if not builds.of_release(options.torch):
            yield options.torch, Span.starting_with(options.torch)
        return
    pins = dict(zip(aim.releases, aim.pins, strict=False))
    for torch in aim.releases:
        # No index has a nightly under the number of the release that it leads to.
        if horizon.is_later("torch", torch) and torch.replace(".", "").isdecimal():
            if (pin := pins.get(torch)) is None:
                yield torch, Span.starting_with(torch)
            else:
                yield torch, pin.span if pin.package == "torch" else Span(release(torch))
    floors = _later_floors(aim)
    if floors or horizon.is_later("python", facts.python) or any(map(horizon.is_later_gpu, facts.gpus)):
        failed = [facts.torch] if options.mending and facts.torch else []
        following = horizon.next_series(max([horizon.newest("torch"), *failed], key=release))
        first = max(following, floors.get("torch", "0"), key=release)
        yield first, Span(release(first))


def _presumed(torch: str, span: Span, like: Build, facts: Facts, options: PlanOptions, aim: Aim) -> Build:
    """A build like a listed one, which also serves whatever else is newer than the tables."""
    floors = _later_floors(aim)
    pythons = [one for one in (facts.python, floors.get("python")) if one and horizon.is_later("python", one)]
    has_failed = options.mending and torch == facts.torch
    archs = {str(gpu.arch) for gpu in facts.gpus if gpu.arch and horizon.is_later_gpu(gpu) and not has_failed}
    torchvision, torchaudio = (floors.get(name, getattr(like, name)) for name in COMPANIONS)
    return like._replace(
        torch=torch,
        sass=(*like.sass, *sorted(archs)),
        python=(*like.python, *dict.fromkeys(map(major_minor, pythons))),
        torchvision=torchvision,
        torchaudio=torchaudio,
        install_spec=f"torch{span}",
        certainty=Certainty.RECALLED,
        basis="presumed",
    )


def unlisted_builds(facts: Facts, options: PlanOptions, aim: Aim, platform: str) -> Iterator[Build]:
    """Their companions' versions are only lower bounds, for judging the repository's code."""
    last = _plain(platform, horizon.newest("torch"))
    if last is None:
        return
    if options.interpreter is not None and not options.mending and (own := _installed(facts, platform, last)):
        yield own
    for torch, span in _wanted(facts, options, aim):
        yield _presumed(torch, span, _plain(platform, major_minor(torch)) or last, facts, options, aim)
