"""Everything that a project needs beside torch: the packages, the steps that install them, and why."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.knowledge import import_names, tied
from torchmend.knowledge.cuda.builds import FAMILY, PYTORCH_WHEELS
from torchmend.knowledge.history import tables_date
from torchmend.knowledge.installing import lore
from torchmend.model.needs import CodeDate, LeftOut, Package, Step
from torchmend.model.plan import Choice, Rest
from torchmend.model.text import Text, some
from torchmend.model.versions import numbers
from torchmend.planning import commands, releases, shelf
from torchmend.planning.constraints import Candidate, Request
from torchmend.planning.packages import Mmcv
from torchmend.planning.whole import Whole
from torchmend.planning.wishes import MMCV, name_of, off_pypi

_DAY = datetime.timedelta(days=1)
_RECENT = datetime.timedelta(days=60)  # Code that is as new as this is written for today's releases.
_LAST_PKG_RESOURCES = datetime.date(2026, 2, 1)


class _Tied:
    """Settles the packages that are made for one torch, CUDA or GPU."""

    def __init__(self, request: Request, whole: Whole, candidate: Candidate) -> None:
        self.picks: dict[Package, tied.Pick] = {}
        self.as_asked: list[Package] = []
        self.left_out: list[LeftOut] = []
        for wish in whole.tied_wishes(candidate.python):
            offer = whole.offer(wish, candidate.build, candidate.python)
            supplier = import_names.supplier_named(wish.name)
            if isinstance(offer, tied.Pick):
                self._take(wish, offer, Text("the best match for this torch, CUDA and GPU"))
            elif offer.nearest:
                self._take(wish, offer.nearest, offer.reason)
            elif supplier and supplier.origin:
                self.left_out.append(off_pypi(wish, supplier))
            elif offer.is_unknown:
                self.as_asked.append(replace(wish, reason=offer.reason))
            else:
                self.left_out.append(LeftOut(wish.name, "unavailable", offer.reason, wish.location))

    def _take(self, wish: Package, pick: tied.Pick, reason: str) -> None:
        address = pick.requirement.partition(" @ ")[2]
        specifier = "" if address else f"=={pick.version}"
        is_as_asked = (pick.distribution, specifier) == (wish.name, wish.specifier) and not address
        package = replace(
            wish, name=pick.distribution, specifier=specifier, address=address, version=pick.version
        )
        self.picks[replace(package, reason="" if is_as_asked else reason)] = pick

    @property
    def plain(self) -> list[Package]:
        """Those that PyPI has prebuilt, which are resolved together with everything else."""
        return [
            one
            for one, pick in self.picks.items()
            if len(pick.words) == 1 and not (one.address or pick.needs_nvcc)
        ]


def _own_steps(
    request: Request, found: _Tied, apart: Sequence[Package], held: tuple[str, ...]
) -> Iterator[Step]:
    """One for each package that compiles or comes from another host, so that the others can do without it."""
    mirror = commands.from_mirror(request.options)
    suppliers = (import_names.supplier_named(name_of(one)) for one in (*found.as_asked, *apart))
    if any(pick.compiles for pick in found.picks.values()) or any(one and one.is_tied for one in suppliers):
        yield commands.build_tools(request.options)
    for package, pick in found.picks.items():
        if package not in found.plain:
            words = (
                commands.at_mirror(w, request.options) if w.startswith(PYTORCH_WHEELS) else w
                for w in pick.words[1:]
            )
            yield Step(
                packages=(package,),
                held=held,
                options=(*words, *(() if "--index-url" in pick.words else mirror)),
                may_fail=True,
            )
    for package in (*found.as_asked, *apart):
        supplier = import_names.supplier_named(name_of(package))
        beside_torch = ("--no-build-isolation",) * bool(supplier and supplier.is_tied)
        yield Step(packages=(package,), held=held, options=(*beside_torch, *mirror), may_fail=True)


def _may_compile(package: Package) -> bool:
    """It is tied to torch or CUDA, and no table says how."""
    supplier = import_names.supplier_named(package.name)
    return supplier is not None and supplier.is_tied and not shelf.items(package.name)


def _release_for(wish: Package, date: CodeDate | None) -> Package:
    """Old code asked for the tip of a library's repository to get what its next release then brought."""
    tip = re.fullmatch(
        r"git\+https://github\.com/([\w-]+)/[\w-]+(?:\.git)?/?(?:@main|@master)?", wish.address
    )
    if not (date and tip and tip[1].lower() in lore().makers):
        return wish
    name = name_of(wish)
    then = shelf.at_date(name, date.day) or "0"
    later = (one for one in shelf.items(name) if numbers(one.version)[:2] > numbers(then)[:2])
    if not (release := next(later, None)):
        return wish
    reason = Text(
        "{place} asks for the tip of its repository, and this release came next", place=wish.location
    )
    return replace(wish, name=name, address="", specifier=f"=={release.version}", reason=reason)


def _caps(whole: Whole, caps: Sequence[Choice]) -> list[Choice]:
    """Old packages import `pkg_resources` without requiring setuptools, which every Python once came with."""
    is_old = whole.date is not None and whole.date.day < _LAST_PKG_RESOURCES
    if not is_old or any(cap.name == "setuptools" for cap in caps):
        return list(caps)
    return [*caps, Choice("setuptools", "<81", Text("packages of the code's time import `pkg_resources`"))]


def _dated(date: CodeDate) -> str:
    return {
        "git": Text("from its Git history"),
        "pins": Text("judging by its pins"),
        "names": Text("at the latest, judging by the names that it uses"),
    }[date.basis]


def _choices(packages: Sequence[Package], date: CodeDate | None) -> Iterator[Choice]:
    """Only what differs from what the project says."""
    for one in packages:
        if one.address and not one.reason:
            yield Choice(
                name_of(one),
                "",
                Text("from {address}, as {place} asks", address=one.address, place=one.location),
            )
        elif one.reason and (one.asked is not None or one.is_imported):
            value = one.specifier.removeprefix("==") or one.version or ""
            is_moved = one.asked and one.version and not shelf.accepts(one.asked, one.version)
            moved = Text(
                "in place of `{asked}` ({place}): {why}", asked=one.asked, place=one.location, why=one.reason
            )
            yield Choice(name_of(one), value, moved if is_moved else one.reason)
    if added := [one.name for one in packages if one.asked is None and one.is_imported and one.name]:
        yield Choice(
            "added",
            "",
            Text("the code needs {packages}, which no requirement names", packages=some(added, 12)),
        )
    if date and any(one.specifier != (one.asked or "") and not one.reason for one in packages):
        reason = Text(
            "the date of the code, {basis}; the other upper bounds keep near it", basis=_dated(date)
        )
        yield Choice("date", f"{date.day:%Y-%m}", reason)


def _unmet(whole: Whole, chosen: Sequence[Package]) -> Iterator[str]:
    for one in chosen:
        used = whole.used.of(one.name) if one.version else None
        if one.version and used and used.surely and (why := used.surely.failing_in(one.version)):
            yield Text("the code needs an edit for this {package}: {why}", package=one.name, why=why)


def _another_python(whole: Whole, candidate: Candidate) -> Iterator[str]:
    lacking = whole.pins_without_wheels
    offered = [one for one in reversed(candidate.build.python) if not one.endswith("t")]
    if lacking(candidate.python) - lacking(best := min(offered, key=lacking)) >= 2:
        yield Text(
            "Python {python} would keep {count} more of the project's pins; try `--python-version {python}`",
            python=best,
            count=lacking(candidate.python) - lacking(best),
        )


def rest_of(
    request: Request, whole: Whole, candidate: Candidate, caps: Sequence[Choice], mmcv: Mmcv | None
) -> Rest:
    build, python, wishes = candidate.build, candidate.python, whole.wishes(candidate.python)
    date = whole.date if whole.date and whole.date.day < tables_date() - _RECENT else None
    found, caps = _Tied(request, whole, candidate), _caps(whole, caps)
    fixed = {name: getattr(build, name) for name in FAMILY if getattr(build, name)} | {"python": python}
    fixed |= {one.name: one.version or "" for one in found.picks}
    fixed |= dict.fromkeys(MMCV, mmcv.version) if mmcv else {}
    ground = releases.Ground(
        python=python,
        platform=request.platform,
        fixed=fixed,
        caps=caps,
        used=whole.used,
        date=date,
        installed=request.facts.packages if request.options.interpreter is not None else {},
        hints={one.name: one.specifier for one in reversed(wishes.aside)},
    )
    untied = [
        _release_for(one, date) for one in wishes.packages if one.address or not tied.package_of(one.name)
    ]
    apart = [one for one in untied if one.address or _may_compile(one)]
    free = [one for one in untied if one not in apart]
    chosen, newest = releases.choose(free, ground)

    family = commands.held_family(request, build)
    all_caps = tuple(cap.name + cap.value for cap in caps)
    own_caps = (
        cap.name + cap.value
        for cap in caps
        if not any(one.name == cap.name and one.version and one.specifier for one in chosen)
    )
    cutoff = max(filter(None, (ground.era, newest))) if ground.era else None
    cutoff = cutoff + _DAY if cutoff and cutoff < tables_date() - _RECENT else None
    # Later steps would bring the newest NumPy and the like with them.
    kept = tuple(
        one.requirement for one in chosen if one.name in ("numpy", "huggingface-hub") and one.specifier
    )
    exempt = [one.name for one in found.plain]
    if (
        date and date.basis != "git"
    ):  # A version outside the tables may be later than all that dated the code.
        exempt += [one.name for one in chosen if one.specifier.startswith("==") and not one.version]
    main = Step(
        packages=(
            *(one for one in chosen if one.requirement not in {cap.name for cap in caps}),
            *found.plain,
        ),
        held=(*family, *own_caps),
        options=commands.from_mirror(request.options),
        cutoff=cutoff,
        later=tuple((name, tables_date() + _DAY) for name in exempt),
    )
    steps = [main] * bool(main.packages) + commands.mmcv_steps(request, build, (*all_caps, *kept), mmcv)
    steps += _own_steps(request, found, apart, (*family, *all_caps, *kept))
    packages = (*chosen, *found.picks, *found.as_asked, *apart)
    return Rest(
        packages=packages,
        steps=tuple(steps),
        left_out=(*found.left_out, *wishes.left_out),
        choices=tuple(_choices(packages, date)),
        cautions=(
            *(note for pick in found.picks.values() for note in pick.notes),
            *_unmet(whole, chosen),
            *_another_python(whole, candidate),
        ),
        needs_nvcc=any(pick.compiles for pick in found.picks.values()),
    )
