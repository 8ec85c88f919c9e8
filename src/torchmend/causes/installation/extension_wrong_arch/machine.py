"""The kernels in each compiled extension against the GPUs."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._binaries import (
    each_extension,
    is_companion,
    name_of,
    rebuilding,
    runs,
    siblings,
)
from torchmend.causes.installation.extension_wrong_arch import CAUSE
from torchmend.causes.on_machine import PROBED, card_evidence, gpu_details, known_cards
from torchmend.knowledge.cuda.compatibility import JETSON_ARCHS, Fit, judge_torch
from torchmend.model.findings import Evidence, Finding
from torchmend.model.machine import Extension, Machine
from torchmend.model.text import Text


def _wrong_targets(machine: Machine, one: Extension) -> Iterator[Finding]:
    code, facts = one.code, machine.facts
    unmet = {}
    for arch, gpu in known_cards(machine).items():
        if not code.targets or runs(code.targets, arch):
            continue
        # A wheel made for many GPUs keeps some libraries for the newer ones, and chooses as it runs.
        if one.place == "package" and any(
            len(other.code.targets) > 2 and runs(other.code.targets, arch) for other in siblings(machine, one)
        ):
            continue
        if not is_companion(machine, one) or judge_torch(facts, gpu).fit not in (
            Fit.CARD_TOO_NEW,
            Fit.CARD_TOO_OLD,
        ):
            unmet[arch] = gpu
    if not unmet:
        return
    sure = any(not runs(code.other_targets, arch) and arch not in JETSON_ARCHS for arch in unmet)
    holds = [
        Evidence(Text("its kernels are compiled for {targets}", targets=", ".join(code.targets)), PROBED)
    ]
    if code.other_targets:
        holds.append(
            Evidence(
                Text("only some of its files also hold {targets}", targets=", ".join(code.other_targets)),
                PROBED,
            )
        )
    yield CAUSE.finding(
        Text(
            "`{name}` has no kernels for your {gpu}",
            name=name_of(one),
            gpu=", ".join(gpu.name for gpu in unmet.values()),
        ),
        *(card_evidence(machine.facts, gpu) for gpu in unmet.values()),
        *holds,
        severity="error" if sure else "warning",
        confidence="possible" if not sure else "confirmed" if facts.firm("gpus") else "likely",
        details=gpu_details(next(iter(unmet.values()))),
        help=rebuilding(machine, one),
    )


@rule("extensions", turn=2)
def wrong_targets_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _wrong_targets)
