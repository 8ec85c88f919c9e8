"""Which release of a package that is tied to torch, CUDA or the GPU goes with a build, and how to get it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmend.knowledge.cuda.builds import PYTORCH_WHEELS, Build
from torchmend.knowledge.cuda.compatibility import Fit, code_fit
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.tied.offers import Limit, Offer, all_limits, holds, offers_of, packages
from torchmend.model.facts import Certainty
from torchmend.model.text import Text
from torchmend.model.versions import arch_of, capability_of, major_minor, numbers

_OTHER_NAMES = {"mmcv-full": "mmcv", "triton-windows": "triton"}
_COMPILED_WHEN_USED = ("deepspeed",)


class Pick(NamedTuple):
    """What to install, once torch is in place."""

    distribution: str  # It may differ from the name that was asked for, as `spconv-cu126` does.
    version: str
    requirement: str  # `name==version`, or `name @ address`
    index_url: str  # The only index that has this build, if PyPI does not.
    find_links: str
    compiles: bool  # Installing it compiles CUDA code against the installed torch, without build isolation.
    needs_nvcc: bool  # when it is installed, or when it is used
    notes: tuple[Text, ...]
    certainty: Certainty  # RECALLED: the tables do not show that it fits, and a note says why

    @property
    def words(self) -> tuple[str, ...]:
        """The arguments of `pip install`."""
        options: tuple[str, ...] = ("--index-url", self.index_url) if self.index_url else ()
        if self.find_links:  # If the page lacks the wheel, pip would quietly compile PyPI's sdist.
            options = ("--find-links", self.find_links, "--only-binary", self.distribution)
        return (self.requirement, *options, *("--no-build-isolation",) * self.compiles)


class Refusal(NamedTuple):
    reason: Text
    is_unknown: bool  # The release or the torch lies outside the tables, so it may well fit.
    nearest: Pick | None  # what fits if the wanted range is given up, as near to that range as can be


class _Target(NamedTuple):
    build: Build
    python: str
    archs: Sequence[int]


def package_of(distribution: str) -> str | None:
    """The name under which the tables know a distribution, such as `spconv` for `spconv_cu113`."""
    name = re.sub(r"^(spconv|cupy)-cu(?:da)?\d+x?$", r"\1", normalised(distribution))
    name = _OTHER_NAMES.get(name, name)
    return name if name in packages() else None


def _limits(offer: Offer, *, firm: bool) -> list[Limit]:
    mine = (one for one in all_limits() if (one.package, one.firm) == (offer.package, firm))
    return [one for one in mine if holds(one.releases, offer.version)]


def _runs_on(offer: Offer, arch: int) -> bool:
    targets = re.findall(r"(\d+\.\d)([af]?)(\+PTX)?", offer.archs)
    sass = [f"{arch_of(capability)}{suffix}" for capability, suffix, _ in targets]
    ptx = [one for one, (_, _, has_ptx) in zip(sass, targets, strict=True) if has_ptx]
    return code_fit(sass, ptx, arch) in (Fit.RUNS, Fit.UNKNOWN)


def _tests(target: _Target, *, firm: bool) -> Iterator[tuple[Text, Callable[[Offer], bool]]]:
    """Each thing that an offer must suit, from the hardest to change to the easiest."""
    build = target.build

    def suits(field: str, value: str) -> Callable[[Offer], bool]:
        return lambda offer: all(
            holds(getattr(one, field, ""), value) for one in (offer, *_limits(offer, firm=firm))
        )

    def serves(arch: int) -> Callable[[Offer], bool]:
        return lambda offer: _runs_on(offer, arch) and suits("gpus", capability_of(arch))(offer)

    def is_for_platform(offer: Offer) -> bool:
        needed = [offer.platform, *(one.platform for one in _limits(offer, firm=firm))]
        return all(build.platform.startswith(one) for one in needed)

    yield Text("the platform {platform}", platform=build.platform), is_for_platform
    yield Text("torch {version}", version=build.torch), suits("torch", build.torch)
    yield Text("CUDA {version}", version=build.cuda), suits("cuda", build.cuda)
    for arch in target.archs:
        yield Text("a GPU of compute capability {capability}", capability=capability_of(arch)), serves(arch)
    yield Text("Python {version}", version=target.python), suits("python", target.python)


def _fitting(offers: list[Offer], target: _Target) -> list[Offer]:
    tests = [test for _, test in _tests(target, firm=True)]
    return [one for one in offers if all(test(one) for test in tests)]


def _doubts(offer: Offer, target: _Target) -> list[Text]:
    return [what for what, test in _tests(target, firm=False) if not test(offer)]


def _why_none(asked: str, offers: list[Offer], target: _Target) -> Text:
    """Names the fewest things that rule out every offer between them."""
    tests = list(_tests(target, firm=True))
    what = next(
        [what for what, _ in some]
        for count in range(1, len(tests) + 1)
        for some in combinations(tests, count)
        if not any(all(test(one) for _, test in some) for one in offers)
    )
    together = reduce(lambda one, other: Text("{one} together with {other}", one=one, other=other), what)
    return Text("no known release of {package} is made for {what}", package=asked, what=together)


def _rank(offer: Offer, target: _Target) -> tuple[object, ...]:
    """Higher is better. Of spconv's distributions, the one for the nearest CUDA that is no newer wins."""
    named = re.search(r"-cu(\d+)$", offer.distribution)
    gap = int(named[1]) - int(target.build.variant[2:]) if named else 0
    is_sure = not _doubts(offer, target)
    is_prebuilt = offer.install_by != "source"
    return is_sure, is_prebuilt, gap <= 0, -abs(gap), Version(offer.version), offer.install_by == "pypi"


def _address(offer: Offer, target: _Target) -> str:
    build = target.build
    if offer.install_by == "index":
        return f"{PYTORCH_WHEELS}/{build.variant}"
    # PyTorch's Linux wheels took up the C++11 ABI with 2.6 for CUDA 12.6, and with 2.7 for all.
    has_new_abi = (numbers(build.torch)[:2], numbers(build.cuda)) >= ((2, 6), (12, 6))
    return offer.install_from.format(
        torch=major_minor(build.torch),
        variant=build.variant,
        python="cp" + target.python.replace(".", ""),
        abi=str(has_new_abi).upper(),
    )


def _pick(offer: Offer, target: _Target) -> Pick:
    name, address = offer.distribution, _address(offer, target)
    is_direct = bool(address) and offer.install_by in ("url", "source")
    is_lazy = offer.package in _COMPILED_WHEN_USED
    compiles = offer.install_by == "source" and not is_lazy
    doubts = _doubts(offer, target)
    notes = [
        Text(
            "{package} {version} is not known to work with {what}",
            package=name,
            version=offer.version,
            what=one,
        )
        for one in doubts
    ]
    if compiles:
        notes.append(Text("no prebuilt {package} is known for this setup, so it is compiled", package=name))
    if name == "flash-attn" and numbers(offer.version) < (2,):
        notes.append(Text("flash-attn 1 lacks the functions that code written for flash-attn 2 imports"))
    if name == "xformers" and numbers(offer.version) >= (0, 0, 36):
        notes.append(Text("this xformers takes its attention kernels from mslk, and PyPI's mslk has none"))
    if is_lazy:
        notes.append(Text("{package} compiles its operators when they are first used", package=name))
    return Pick(
        name,
        offer.version,
        f"{name} @ {address}" if is_direct else f"{name}=={offer.version}",
        index_url=address if offer.install_by == "index" else "",
        find_links=address if offer.install_by == "find-links" else "",
        compiles=compiles,
        needs_nvcc=compiles or is_lazy,
        notes=tuple(notes),
        certainty=Certainty.RECALLED if doubts else offer.certainty,
    )


def _nearest(offers: list[Offer], wanted: list[Offer], target: _Target) -> Pick | None:
    """Of the best kind of offer, the oldest release after the wanted ones, or else the newest."""
    fitting = _fitting(offers, target)
    if not fitting:
        return None
    ranked = sorted(((_rank(one, target), one) for one in fitting), key=lambda pair: pair[0], reverse=True)
    best = [one for rank, one in ranked if rank[:4] == ranked[0][0][:4]]
    newest_wanted = max((Version(one.version) for one in wanted), default=None)
    later = [one for one in best if newest_wanted and Version(one.version) > newest_wanted]
    return _pick(min(later, key=lambda one: Version(one.version)) if later else best[0], target)


def choose(name: str, build: Build, python: str, archs: Sequence[int], wanted: str = "") -> Pick | Refusal:
    """The best release of `name` in the range `wanted`: one that is prebuilt if possible, then the newest.

    A release that must be compiled and is in doubt is refused, if one outside the range is in no doubt.
    `name` is one that `package_of` knows. mmcv is always the one with CUDA operators.
    `python` is X.Y or X.Y.Z, and `archs` are the GPUs' architectures, such as 86.
    """
    package = package_of(name)
    if package is None:
        return Refusal(Text("the tables do not cover {package}", package=name), True, None)
    target = _Target(build, major_minor(python), archs)
    # A local version, as in `==2.1.0+pt112cu113`, names the build for the authors' torch.
    wanted = re.sub(r"\+[\w.]+", "", wanted)
    offers, accepted = offers_of(package, build), SpecifierSet(wanted)
    if normalised(name) == "mmcv-full":
        offers = [one for one in offers if one.distribution == "mmcv-full"]
    in_range = [one for one in offers if one.version in accepted]
    if fitting := _fitting(in_range, target):
        pick = _pick(max(fitting, key=lambda one: _rank(one, target)), target)
        if pick.compiles and pick.certainty is Certainty.RECALLED:
            sure = _nearest(offers, in_range, target)
            if sure and sure.certainty is not Certainty.RECALLED:
                return Refusal(pick.notes[0], False, sure)
        return pick
    asked, nearest = package + wanted, _nearest(offers, in_range, target)
    if not in_range:
        return Refusal(Text("the tables list no release of {package}", package=asked), True, nearest)
    return Refusal(_why_none(asked, in_range, target), build.basis != "listed", nearest)
