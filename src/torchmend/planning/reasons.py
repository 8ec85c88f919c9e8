"""Why a plan is as it is, and what to beware of."""

from collections.abc import Iterator, Mapping

from torchmend.knowledge import wheels
from torchmend.knowledge.cuda import cards, horizon
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.cuda.choice import driver_of
from torchmend.model.facts import Certainty, Gpu
from torchmend.model.plan import Choice, Standing
from torchmend.model.span import release
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.aim import strongest
from torchmend.planning.commands import missing_companions
from torchmend.planning.constraints import (
    Candidate,
    Request,
    candidates,
    colliding,
    constraints,
    meeting,
    verdict,
)
from torchmend.planning.packages import Mmcv
from torchmend.planning.ranking import Merit, best
from torchmend.planning.wording import joined


def _written_for(request: Request, target: str) -> str:
    aim = request.aim
    if aim.pins:
        pin = aim.pins[aim.releases.index(target)]
        return Text("{place} asks for `{pin}`", place=pin.location, pin=pin)
    if aim.ceiling:
        needs = f"{aim.ceiling.package}{aim.ceiling.span}"
        return Text(
            "`{api}` at {place} needs `{needs}`",
            api=aim.ceiling.api,
            place=aim.ceiling.locations[0],
            needs=needs,
        )
    if aim.is_dated:
        return Text("torch {torch} was the newest when the code was written", torch=target)
    return Text("torch {torch} is installed", torch=target)


def _obstacle(request: Request, target: str, merit: Merit) -> str:
    """What keeps the plan from the series of `target`."""
    series, tests = major_minor(target), constraints(request)
    among = [candidate for candidate in candidates(request) if major_minor(candidate.build.torch) == series]
    if not among:
        return Text(
            "the tables hold no CUDA build of {series} for {platform}",
            series=series,
            platform=request.platform,
        )
    possible = list(meeting(tests, among))
    if not possible:
        labels = joined([test.label for test in colliding(tests, among)])
        return Text("no build of {series} suits {constraints}", series=series, constraints=labels)
    _, theirs = best(possible, request)
    if merit.has_mmcv > theirs.has_mmcv:
        return Text("{series} has no prebuilt mmcv that suits", series=series)
    if merit.runs_fully > theirs.runs_fully:
        return Text("some operations of {series} fail on these GPUs", series=series)
    if merit.suits_packages > theirs.suits_packages:
        return Text("{series} does not suit the project's other packages as well", series=series)
    if merit.compiles_for_cards > theirs.compiles_for_cards:
        return Text("the CUDA of {series} cannot compile for these GPUs", series=series)
    if merit.has_the_names > theirs.has_the_names:
        return Text("{series} lacks names that the code uses", series=series)
    return Text("your nvcc {nvcc} cannot build for {series}", nvcc=request.facts.nvcc, series=series)


def _newest_reason(request: Request, candidate: Candidate, merit: Merit) -> str:
    newest = horizon.newest("torch")
    if candidate.build.basis == "presumed":
        return Text("or any later release, since none up to {newest} is known to suit", newest=newest)
    if major_minor(candidate.build.torch) == major_minor(newest):
        return Text("the newest release in the tables that suits")
    obstacle = _obstacle(request, newest, merit)
    return Text("the newest release in the tables that suits; {obstacle}", obstacle=obstacle)


def _torch_reason(request: Request, candidate: Candidate, merit: Merit) -> str:
    releases, series = request.aim.releases, major_minor(candidate.build.torch)
    if request.options.torch:
        return Text("you asked for it with `--torch`")
    if merit.stays and request.aim.exact and not merit.is_pinned_series:
        return Text(
            "it is installed, and it suits, although {written_for}; `--torch` chooses another",
            written_for=_written_for(request, releases[0]),
        )
    if merit.stays or (merit.is_installed and not request.aim.exact):
        return Text("it is installed, and it suits")
    if not releases:
        return _newest_reason(request, candidate, merit)
    same = [target for target in releases if major_minor(target) == series]
    if same:
        return _written_for(request, same[0])
    target = max(releases, key=numbers)
    return Text(
        "the nearest release that suits: {written_for}, but {obstacle}",
        written_for=_written_for(request, target),
        obstacle=_obstacle(request, target, merit),
    )


def _variant_reason(request: Request, candidate: Candidate) -> str:
    if candidate.build.basis == "presumed":
        return Text("presumed from earlier releases; this one may be built for a newer CUDA")
    gpus = [test.label for test in constraints(request) if isinstance(test.about, Gpu) and test.about.arch]
    driver = driver_of(request.facts)
    runs = (
        Text("runs on driver {driver}", driver=driver)
        if driver
        else Text("needs driver {driver} or later", driver=candidate.driver)
    )
    return Text("has kernels for {cards}, and {runs}", cards=joined(gpus), runs=runs) if gpus else runs


def _python_reason(request: Request, candidate: Candidate) -> str:
    if request.facts.python:
        origin = request.facts.where("python")
        return Text("your Python ({origin})", origin=origin) if origin else Text("your Python")
    for pin in strongest(request.project.pins_of("python")) if request.project else ():
        if pin.span.series == candidate.python:
            return Text("{place} asks for `{pin}`", place=pin.location, pin=pin)
    return Text("this build has wheels for it")


def _mmcv_reason(mmcv: Mmcv) -> str:
    if mmcv.prebuilt:
        return Text("the newest release that the repository accepts and that comes prebuilt for this torch")
    if mmcv.compiled:
        return Text(
            "the newest release that the repository accepts; none is known to be prebuilt for this torch"
        )
    return Text("the repository does not import its compiled operators")


def choices(
    request: Request, candidate: Candidate, merit: Merit, companions: Mapping[str, str], mmcv: Mmcv | None
) -> Iterator[Choice]:
    build = candidate.build
    yield Choice("torch", build.torch, _torch_reason(request, candidate, merit))
    yield Choice("variant", build.variant, _variant_reason(request, candidate))
    yield Choice("python", candidate.python, _python_reason(request, candidate))
    pairs = Text("pairs with torch {torch}", torch=build.torch)
    for name, version in companions.items():
        yield Choice(name, version, Text("it is installed") if build.basis == "installed" else pairs)
    if merit.uses_nvcc and request.facts.nvcc:
        reason = Text("it is at hand, so a torch that it can build extensions for came first")
        yield Choice("nvcc", request.facts.nvcc, reason)
    if mmcv:
        yield Choice(mmcv.name, mmcv.version, _mmcv_reason(mmcv))


def _about_cards(request: Request, candidate: Candidate) -> Iterator[str]:
    build, bounds = candidate.build, request.project.bounds if request.project else ()
    if not request.facts.gpus:
        yield Text("no GPU is known, so none was checked; name yours with `--gpu`")
    for name in dict.fromkeys(gpu.name for gpu in request.facts.gpus if not gpu.arch):
        yield Text(
            "the tables do not know the {card}, so it was not checked; give its architecture, as in "
            "`--gpu sm_86`",
            card=name,
        )
    for arch, gpu in request.cards.items():
        if cards.is_jetson(gpu) and build.basis != "installed":
            yield Text(
                "the {card} is a Jetson part; NVIDIA's own builds for it were not considered", card=gpu.name
            )
        if verdict(build, arch).breaks("nvrtc"):
            yield Text(
                "on the {card}, ordinary kernels of this build run, but those compiled at run time "
                "(TorchScript fusion, `prod`) fail",
                card=gpu.name,
            )
        if verdict(build, arch).breaks("cufft"):
            yield Text("on the {card}, FFT calls of this build fail", card=gpu.name)
        if verdict(build, arch).breaks("nccl"):
            yield Text(
                "the NCCL of this build has no code for the {card}, so expect distributed training to fail",
                card=gpu.name,
            )
        if arch < 70 and any(bound.api == "torch.compile" for bound in bounds):
            yield Text("`torch.compile` needs Triton, which does not run on the {card}", card=gpu.name)
    if request.cards and build.certainty is Certainty.RECALLED and build.basis != "presumed":
        yield Text(
            "this build's architectures are inferred from its neighbours; confirm them with `torchmend check`"
        )


def _about_the_repository(request: Request, candidate: Candidate, mmcv: Mmcv | None) -> Iterator[str]:
    aim, build = request.aim, candidate.build
    if request.project and aim.pins and all(numbers(build.torch)[:2] < numbers(t)[:2] for t in aim.releases):
        yield Text(
            "this torch is older than the one that the code was written for, so it may lack features "
            "that the code uses"
        )
    versions = {"torch": build.torch, "torchvision": build.torchvision, "torchaudio": build.torchaudio}
    # A plan of the whole project takes the place of its requirement files.
    for pin in request.project.pins_of(*FAMILY) if request.project and not request.whole else ():
        if (
            pin.standing is Standing.DECLARED
            and not (build.basis != "listed" and (pin.span.low or ()) > release(versions[pin.package]))
            and versions[pin.package]
            and versions[pin.package] not in pin.span
        ):
            yield Text(
                "remove `{pin}` from {place} before you install from that file, or it will undo this plan",
                pin=pin,
                place=pin.location,
            )
    if mmcv and mmcv.from_source:
        yield Text(
            "mmcv {version} has to be compiled, and may need changes to build against torch {torch}",
            version=mmcv.version,
            torch=build.torch,
        )


def _about_the_build(request: Request, candidate: Candidate) -> Iterator[str]:
    build, facts, installed = candidate.build, request.facts, request.installed
    if build.basis == "presumed":
        yield Text(
            "the tables end at torch {newest}, so this release is presumed to exist and to suit; run "
            "`torchmend check` once it is installed",
            newest=horizon.newest("torch"),
        )
        if not build.pypi_default or any(map(horizon.is_later_gpu, facts.gpus)):
            yield Text(
                "pytorch.org/get-started names the index for each CUDA of the current release; a new GPU "
                "may need the newest, or a nightly"
            )
    if build.basis == "installed" and not horizon.is_later("torch", build.torch):
        for name in missing_companions(request):
            yield Text("the code imports {package}; get it where this torch came from", package=name)
    if installed and release(build.torch) < release(installed):
        yield Text("this replaces the installed torch {torch} with an older release", torch=installed)
    if facts.python and wheels.is_shunned(facts.python) and build.basis != "installed":
        yield Text(
            "some releases of torch or torchvision refuse Python {python}, and accept a later {series}",
            python=facts.python,
            series=major_minor(facts.python),
        )
    if (
        build.basis == "listed"
        and build.platform.endswith("aarch64")
        and not build.shares_source("torchvision")
    ):
        yield Text("on Arm, this torchvision has its compiled operators for the CPU only")
    if facts.machine != "x86_64" and facts.where("machine") in ("", "--gpu"):
        for gpu in [gpu for gpu in facts.gpus if cards.only_on_arm(gpu)][:1]:
            yield Text("this plan is for Linux on Arm, where the {card} is found", card=gpu.name)


def cautions(request: Request, candidate: Candidate, mmcv: Mmcv | None) -> Iterator[str]:
    yield from _about_the_build(request, candidate)
    yield from _about_cards(request, candidate)
    yield from request.aim.cautions
    yield from _about_the_repository(request, candidate, mmcv)
