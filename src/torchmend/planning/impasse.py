"""When nothing fits: the constraints that collide, and the smallest changes that make room."""

from collections.abc import Sequence
from itertools import combinations

from torchmend.knowledge.cuda import cards, horizon, toolkits
from torchmend.knowledge.cuda.choice import driver_of
from torchmend.knowledge.cuda.compatibility import ORIN, ORIN_DRIVER
from torchmend.model.facts import Gpu
from torchmend.model.plan import Bound, Collision, Impasse, Pin, WayOut
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.constraints import (
    Candidate,
    Constraint,
    Request,
    candidates,
    colliding,
    constraints,
    meeting,
)
from torchmend.planning.ranking import best
from torchmend.planning.wording import joined, range_of

_CHEAPEST_FIRST = ("option", "python", "driver", "package", "declared", "source", "platform")
_MOST_CHANGES = 5


def _card_allows(gpu: Gpu, torch: str, cuda: str) -> str:
    first, last = toolkits.first_driver_branch(gpu.arch or 0), toolkits.last_driver_branch(gpu.arch or 0)
    if last:
        return Text(
            "runs torch {torch} built for CUDA {cuda}, on drivers up to branch {last}",
            torch=torch,
            cuda=cuda,
            last=last,
        )
    return Text(
        "runs torch {torch} built for CUDA {cuda}, on driver {first} or later",
        torch=torch,
        cuda=cuda,
        first=ORIN_DRIVER if gpu.arch == ORIN else first,
    )


def _allowed(test: Constraint, among: Sequence[Candidate], platform: str) -> str:
    if isinstance(test.about, Pin):
        return Text("is declared by the repository")
    if isinstance(test.about, Bound):
        return Text("needs `{needs}`", needs=f"{test.about.package}{test.about.span}")
    allowed = list(meeting([test], among))
    if allowed and all(one.build.basis == "presumed" for one in allowed):
        return Text("is newer than the tables")
    allowed = [one for one in allowed if one.build.basis != "presumed"]
    if not allowed:
        return Text("is served by no official CUDA build for {platform}", platform=platform)
    torch, cuda = range_of(c.build.torch for c in allowed), range_of(c.build.cuda for c in allowed)
    if test.about:
        return _card_allows(test.about, torch, cuda)
    if test.kind == "driver":
        return Text("runs builds for CUDA {cuda}", cuda=cuda)
    if test.kind == "package":
        return Text("has wheels for torch {torch}", torch=torch)
    if test.kind == "option":
        return Text(
            "was built for CUDA {cuda} and Python {python}",
            cuda=cuda,
            python=range_of(c.python for c in allowed),
        )
    return Text("has wheels of torch {torch}", torch=torch)


def _driver_change(candidate: Candidate, kept: Sequence[Constraint], present: str) -> str:
    archs = [test.about.arch for test in kept if isinstance(test.about, Gpu) and test.about.arch]
    last = min((branch for arch in archs if (branch := toolkits.last_driver_branch(arch))), default=None)
    if ORIN in archs:
        return Text("move to JetPack 7.2 or later, whose driver is {first} or later", first=ORIN_DRIVER)
    if last is None:
        return Text("upgrade the driver to {first} or later", first=candidate.driver)
    if numbers(present)[0] > last:
        return Text("go back to driver branch {last}, the last for this GPU", last=last)
    return Text(
        "upgrade the driver to {first} or later, but not past branch {last}, the last for this GPU",
        first=candidate.driver,
        last=last,
    )


def _change(
    broken: Sequence[Constraint], candidate: Candidate, kept: Sequence[Constraint], request: Request
) -> str:
    """What to do about constraints of one kind that the candidate breaks."""
    kind, labels = broken[0].kind, joined([test.label for test in broken])
    if kind == "python" and candidate.python == major_minor(request.facts.python or ""):
        return Text("use a later release of Python {python}", python=candidate.python)
    if kind == "python":
        return Text("use Python {python}", python=candidate.python)
    if kind == "driver":
        return _driver_change(candidate, kept, driver_of(request.facts) or "0")
    if kind == "card":
        return Text("give the {card} an environment of its own", card=labels)
    if kind == "platform":
        return Text("use a container or a system with glibc 2.28 or later")
    if kind == "package":
        return Text("do without {package}", package=labels)
    if kind == "option":
        return Text("leave out `{option}`", option=labels)
    placed = joined([Text("{what} ({place})", what=test.label, place=test.origin) for test in broken])
    if all(isinstance(test.about, Bound) and not test.about.asserted for test in broken):
        return Text("port the code that uses {apis}", apis=placed)
    return Text("adapt the code so that it can do without {demands}", demands=placed)


def _smallest_step(broken: dict[Candidate, frozenset[Constraint]], request: Request) -> Candidate:
    """Of the candidates that break the fewest constraints, the best on the smallest driver upgrade."""
    present = numbers(driver_of(request.facts) or "0")

    def cost(candidate: Candidate) -> tuple[int, int]:
        branch = numbers(candidate.driver)[0]
        return len(broken[candidate]), branch if present > (0,) and branch >= present[0] else 0

    least = min(map(cost, broken))
    return best([candidate for candidate in broken if cost(candidate) == least], request)[0]


def _ways_out(request: Request, tests: list[Constraint], among: list[Candidate]) -> list[WayOut]:
    """Tries to do without one kind of constraint; if that is not enough, without two, and so on."""
    gpus = [test for test in tests if test.kind == "card"]
    groups = [group for kind in _CHEAPEST_FIRST if (group := [test for test in tests if test.kind == kind])]
    groups += [[card] for card in gpus if len(gpus) > 1]
    failed = {
        candidate: frozenset(test for test in tests if not test.allows(candidate)) for candidate in among
    }
    patterns = set(failed.values())
    found: list[WayOut] = []
    for size in range(1, _MOST_CHANGES + 1):
        for chosen in combinations(groups, size):
            lifted = {test for group in chosen for test in group}
            if (gpus and set(gpus) <= lifted) or not any(pattern <= lifted for pattern in patterns):
                continue
            candidate = _smallest_step(
                {c: broken for c, broken in failed.items() if broken <= lifted}, request
            )
            kept = [test for test in tests if test not in lifted]
            changed = [[test for test in group if test in failed[candidate]] for group in chosen]
            found.append(
                WayOut(
                    tuple(dict.fromkeys(group[0].kind for group in changed)),
                    joined([_change(group, candidate, kept, request) for group in changed]),
                    candidate.build.torch,
                    candidate.build.variant,
                    candidate.python,
                    candidate.driver,
                )
            )
        if found:
            break
    return found


def _is_open(collided: Sequence[Constraint], among: Sequence[Candidate], request: Request) -> bool:
    """Whether a build that the tables lack may meet these, which it cannot if one holds torch down."""
    python = major_minor(request.facts.python or "")
    for test in collided:
        if isinstance(test.about, (Bound, Pin)) and test.about.span.below and test.about.package != "python":
            return False
        if test.kind == "option" and not horizon.may_follow(request.options.torch or ""):
            return False
    # PyTorch's own index gets wheels for a new Python before PyPI does, also of earlier releases.
    if any(test.kind == "python" for test in collided) and numbers(python) >= numbers(
        horizon.newest("python")
    ):
        return True
    if any(isinstance(test.about, Gpu) and horizon.is_later_gpu(test.about) for test in collided):
        return True
    return any({one.build.basis for one in meeting([test], among)} == {"presumed"} for test in collided)


def impasse(request: Request) -> Impasse:
    tests, among = constraints(request), list(candidates(request))
    if not among:
        text = Text("has no official CUDA build of torch")
        return Impasse((Collision("platform", request.platform, text, request.facts.where("system")),), ())
    collided = colliding(tests, among)
    collisions = [
        Collision(
            test.kind,
            test.label,
            _allowed(test, among, request.platform),
            test.origin,
            test.location,
            is_ceiling=isinstance(test.about, Bound) and test.about.span.below is not None,
        )
        for test in collided
    ]
    ways_out = tuple(_ways_out(request, tests, among))
    cautions = list(request.aim.cautions)
    if any(collision.kind == "source" for collision in collisions):
        cautions.append(Text("if you never run that code, leave its folder out with `--ignore`"))
    bounds = [test.about for test in tests if isinstance(test.about, Bound) and test.about.span.below]
    portable = bounds and not any(bound.by_hand or bound.asserted for bound in bounds)
    if portable and (way := next((way for way in ways_out if "source" in way.kinds), None)):
        cautions.append(
            Text("`torchmend fix --torch {torch}` ports that code; then plan again", torch=way.torch)
        )
    is_open = _is_open(collided, among, request)
    jetsons = [gpu.name for gpu in request.facts.gpus if cards.is_jetson(gpu)]
    on_jetson = jetsons and any(test.kind in ("card", "driver") for test in collided)
    if on_jetson and ORIN in request.cards and not driver_of(request.facts):
        cautions.append(Text("if it runs JetPack 7.2 or later already, name its driver with `--driver`"))
    if is_open or (len(collisions) == 1 and not on_jetson):
        cautions.append(
            Text(
                "the tables end at torch {newest}; later releases and builds from source were not considered",
                newest=horizon.newest("torch"),
            )
        )
    return Impasse(tuple(collisions), ways_out, tuple(cautions), is_open, jetsons[0] if on_jetson else None)
