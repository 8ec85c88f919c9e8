"""Which torch a repository was written for, and which of its demands must hold."""

from dataclasses import dataclass, replace
from functools import cache

from torchmend.knowledge.cuda import builds, horizon
from torchmend.knowledge.cuda.builds import FAMILY, Build
from torchmend.model.plan import Bound, Pin, Project, Standing
from torchmend.model.span import Span, release
from torchmend.model.text import Text
from torchmend.model.versions import numbers


@dataclass(frozen=True)
class Aim:
    """`releases` are equally good targets; with none, the newest is best."""

    releases: tuple[str, ...] = ()
    pins: tuple[Pin, ...] = ()  # one for each release, if pins name them
    ceiling: Bound | None = None  # or the bound that does
    bounds: tuple[Bound, ...] = ()  # hard ones
    declared: tuple[Pin, ...] = ()  # ranges that an installer would enforce
    cautions: tuple[str, ...] = ()
    is_dated: bool = False  # or else the date of the code does

    @property
    def exact(self) -> bool:
        return any(pin.span.series for pin in self.pins)


@cache
def _releases() -> list[Build]:
    """One build of each release and its torchvision, oldest first."""
    distinct = {(b.torch, b.torchvision): b for b in builds.all_builds() if b.advised}
    return sorted(distinct.values(), key=lambda b: numbers(b.torch))


def _within(package: str, span: Span) -> list[str]:
    """The torch releases whose `package` lies in `span`."""
    return [b.torch for b in _releases() if getattr(b, package) and getattr(b, package) in span]


def strongest(pins: list[Pin]) -> list[Pin]:
    """The pins that count most, in the order they were found.

    One release says more than a range, unless it is a passing mention or a weightier range rules it out.
    """
    pins = [pin for pin in pins if pin.span.low or pin.span.below]
    ranges = {(pin.package, pin.span, pin.standing) for pin in pins if not pin.span.series}

    def weight(pin: Pin) -> tuple[bool, Standing, bool]:
        ruled_out = any(
            p == pin.package and s > pin.standing and (span & pin.span).empty for p, span, s in ranges
        )
        exact = bool(pin.span.series) and pin.standing > Standing.ASIDE and not ruled_out
        return exact, pin.standing, pin.package != "torchvision"

    top = max(map(weight, pins), default=None)
    return [pin for pin in pins if weight(pin) == top]


def _release_of(pin: Pin) -> str | None:
    """A closed range was last tried at its top; an open one was written at its bottom."""
    inside = _within(pin.package, pin.span)
    if inside:
        return inside[-1 if pin.span.below else 0]
    low = ".".join(str(part) for part in pin.span.low or ())
    if pin.package == "torch":
        return low or None
    return horizon.next_series(horizon.newest("torch")) if horizon.is_later(pin.package, low) else None


def _allows(bound: Bound | Pin, torch: str) -> bool:
    if bound.package == "torch":
        return torch in bound.span
    if bound.package not in FAMILY:
        return True
    if horizon.is_later("torch", torch):  # its companions are the tables' last or later ones
        return not (bound.span & Span.compared(">=", horizon.newest(bound.package))).empty
    version = builds.companion(torch, bound.package)
    return version is None or version in bound.span


def _hard_bounds(project: Project, ran: list[str], pins: list[Pin]) -> tuple[list[Bound], list[str]]:
    """Code that could not have run on the authors' own release is dead or optional, and sets no bound."""
    kept: list[Bound] = []
    cautions: list[str] = []
    hard = [bound for bound in project.bounds_of(*FAMILY, "python") if bound.hard]
    ceilings = [bound for bound in hard if bound.span.below and bound.package != "python"]
    for bound in hard:
        if bound.asserted:
            kept.append(bound)
        elif ran and not any(_allows(bound, torch) for torch in ran):
            if bound.span.below and pins[0].standing < Standing.CONTAINER:
                kept.append(bound)
            elif bound.span.below:
                cautions.append(
                    Text(
                        "`{api}` ({place}) needs {needs}, but {pin_place} asks for {pin}; that code "
                        "was taken to be unused",
                        api=bound.api,
                        place=bound.locations[0],
                        needs=f"{bound.package}{bound.span}",
                        pin_place=pins[0].location,
                        pin=pins[0],
                    )
                )
        else:
            kept.append(bound)
    # A new call beside an old header is most often behind an option, such as `if args.compile`.
    ceilings = [bound for bound in ceilings if bound in kept]
    possible = [b.torch for b in _releases() if all(_allows(bound, b.torch) for bound in ceilings)]
    return [b for b in kept if b.span.below or b.asserted or any(_allows(b, t) for t in possible)], cautions


def _declared(project: Project, ran: list[str]) -> list[Pin]:
    """The floors of torch and its companions, and Python's range. Their ceilings only say what was tried."""
    found = []
    for pin in project.pins_of(*FAMILY, "python"):
        if pin.standing is not Standing.DECLARED or pin.span == Span() or pin.span.series:
            continue
        if pin.package == "python":
            found.append(pin)
        elif not ran or any(_allows(pin, torch) for torch in ran):
            found.append(replace(pin, span=replace(pin.span, below=None)))
    return [pin for pin in found if pin.span != Span()]


def _written_for(project: Project | None, near: str | None) -> Aim:
    fallback = (near,) if near and numbers(near) else ()
    if project is None:
        return Aim(fallback)
    named: dict[str, Pin] = {}
    for pin in strongest(project.pins_of("torch", "torchvision")):
        if torch := _release_of(pin):
            named.setdefault(torch, pin)
    pins = list(named.values())
    ran = [torch for torch, pin in named.items() if pin.span.series and pin.standing > Standing.ASIDE]
    bounds, cautions = _hard_bounds(project, ran, pins)
    aim = Aim((), tuple(pins), None, tuple(bounds), tuple(_declared(project, ran)), tuple(cautions))
    if pins:
        return replace(aim, releases=tuple(named))
    last = {
        b: inside[-1]
        for b in project.bounds_of(*FAMILY)
        if b.span.below and (inside := _within(b.package, b.span))
    }
    ceiling = min(last, key=lambda bound: numbers(last[bound]), default=None)
    if ceiling is None or (near and fallback and numbers(near) <= numbers(last[ceiling])):
        return replace(aim, releases=fallback)
    return replace(aim, releases=(last[ceiling],), ceiling=ceiling)


def _dated(aim: Aim, then: str | None) -> Aim:
    """A range such as `>=1.7` says less about what the authors ran than the date of their code."""
    demands: list[Bound | Pin] = [*aim.pins, *([aim.ceiling] if aim.ceiling else [])]
    if then is None or aim.exact or not all(_allows(one, then) for one in demands):
        return aim
    return replace(aim, releases=(then,), pins=(), ceiling=None, is_dated=True)


def aim_of(
    project: Project | None, near: str | None, installed: str | None = None, then: str | None = None
) -> Aim:
    """`near` is the release to stay close to when the repository gives no hint, and `then` is its date's.

    The `installed` release is never given up for an older one, unless the repository has a word against it.
    """
    aim = _dated(_written_for(project, near), then)
    if not installed or release(installed) <= max(map(release, aim.releases or [horizon.newest("torch")])):
        return aim
    demands: list[Bound | Pin] = [*aim.pins, *project.bounds_of(*FAMILY)] if project else []
    if not all(_allows(demand, installed) for demand in demands):
        return aim
    return replace(aim, releases=(installed,), pins=(), ceiling=None, is_dated=False)
