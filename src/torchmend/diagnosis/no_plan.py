"""The finding that `plan` gives when no build fits."""

from torchmend.causes.cause import Cause
from torchmend.causes.install import JETSON_BUILD
from torchmend.causes.installation import (
    driver_too_old,
    driver_unavailable,
    gpu_newer_than_torch,
    gpu_older_than_torch,
    no_wheel_for_platform,
    removed_torch_api,
)
from torchmend.knowledge.cuda import cards, toolkits
from torchmend.knowledge.cuda.choice import driver_of
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.plan import Impasse, WayOut
from torchmend.model.text import Text
from torchmend.model.versions import numbers
from torchmend.planning.wording import joined


def _cause(impasse: Impasse, facts: Facts) -> Cause:
    kinds = {collision.kind for collision in impasse.collisions}
    archs = [gpu.arch for gpu in facts.gpus if gpu.arch]
    ceilings = [last for arch in archs if (last := toolkits.last_driver_branch(arch))]
    if impasse.jetson:
        return no_wheel_for_platform.CAUSE
    if "driver" in kinds:
        has_dropped_a_card = any(numbers(driver_of(facts) or "0")[0] > last for last in ceilings)
        return driver_unavailable.CAUSE if has_dropped_a_card else driver_too_old.CAUSE
    if "card" in kinds and not kinds & {"python", "platform"}:
        is_old = ceilings or (cards.machine_of(facts) == "aarch64" and min(archs, default=80) < 80)
        return gpu_older_than_torch.CAUSE if is_old and _wants_newer(impasse) else gpu_newer_than_torch.CAUSE
    if kinds == {"source"} or kinds == {"source", "declared"} or kinds == {"source", "option"}:
        return removed_torch_api.CAUSE
    return no_wheel_for_platform.CAUSE


def _wants_newer(impasse: Impasse) -> bool:
    """Among mixed GPUs, a ceiling on torch is the newer GPU's trouble, and all else the older one's."""
    return not any(collision.is_ceiling for collision in impasse.collisions)


def _help(way: WayOut, is_first: bool) -> Help:
    values = {"change": way.text, "torch": way.torch, "variant": way.variant}
    if way.kinds == ("python",):
        text = Text(
            "{change}, which allows torch {torch}+{variant}: run this again with `--python-version {python}`",
            **values,
            python=way.python,
        )
    else:
        text = Text("{change}, which allows torch {torch}+{variant}", **values)
    return Help(text if is_first else Text("or {alternative}", alternative=text))


def _message(impasse: Impasse) -> Text:
    labels = joined([collision.label for collision in impasse.collisions])
    if impasse.jetson:
        return Text("the {gpu} needs a torch that was built for its JetPack", gpu=impasse.jetson)
    if impasse.is_open:
        return Text("the tables know no torch build that suits {constraints}", constraints=labels)
    if len(impasse.collisions) > 1:
        return Text("no torch build suits {constraints} at once", constraints=labels)
    return Text("no torch build suits {constraint}", constraint=labels)


def finding_of(impasse: Impasse, facts: Facts) -> Finding:
    collisions = impasse.collisions
    places = [collision.location for collision in collisions if collision.location]
    steps = [JETSON_BUILD] if impasse.jetson else []
    steps += [_help(way, index == 0) for index, way in enumerate(impasse.ways_out, len(steps))]
    return Finding(
        cause=_cause(impasse, facts).id,
        severity="error",
        confidence="confirmed"
        if impasse.ways_out and not impasse.is_open and not impasse.jetson
        else "likely",
        message=_message(impasse),
        location=places[0] if places else None,
        related=tuple(places[1:]),
        evidence=tuple(
            Evidence(Text("{subject} {predicate}", subject=one.label, predicate=one.text), one.origin)
            for one in collisions
        ),
        notes=impasse.cautions,
        help=tuple(
            steps
            or [
                Help(
                    Text("build torch from source, or plan for another machine with `--gpu` and `--platform`")
                )
            ]
        ),
    )
