"""Joins a machine with a log: one set of facts, and one finding for a fault that both show."""

from collections.abc import Sequence
from dataclasses import replace

from torchmend.causes.guard import Guard
from torchmend.diagnosis.machine import judge_machine
from torchmend.model.facts import Facts, Trust
from torchmend.model.findings import Evidence, Finding, Report, agree
from torchmend.model.log import Log
from torchmend.model.machine import Machine
from torchmend.model.text import Text
from torchmend.model.versions import major_minor

_OF_TORCH = ("torch", "torch_cuda", "torch_backend", "torch_archs", "installer")
_OF_THE_RUN = ("gpus", "gpu_count", "visible_devices")


def disagreement(log: Facts, machine: Facts) -> Text | None:
    """Says so when the run printed another torch than the environment has."""
    if not log.firm("torch", Trust.PRINTED) or major_minor(log.torch or "") == major_minor(
        machine.torch or ""
    ):
        return None
    return Text(
        "the log is from torch {logged}, which this environment does not have, so only the machine's GPUs "
        "and driver were used",
        logged=log.torch,
    )


def joined_facts(log: Facts, machine: Facts) -> Facts:
    """The machine's word wins, except on which GPUs the run was given, if the run printed that."""
    if disagreement(log, machine):
        names = [name for name in ("gpus", "gpu_count", "driver", "driver_cuda") if name in machine.origins]
    else:
        names = [name for name in machine.origins if name != "visible_devices"]
        if machine.torch:  # a CUDA version in the log must not be taken for that of a CPU build
            unknown = {name: getattr(Facts(), name) for name in _OF_TORCH}
            log = replace(
                log, **unknown, origins={k: v for k, v in log.origins.items() if k not in _OF_TORCH}
            )
    names = [name for name in names if name not in _OF_THE_RUN or not log.firm(name, Trust.PRINTED)]
    packages = {name: version for name, version in machine.packages.items() if f"packages.{name}" in names}
    return replace(
        log,
        **{name: getattr(machine, name) for name in names if not name.startswith("packages.")},
        packages={**log.packages, **packages},
        origins={**log.origins, **{name: machine.origins[name] for name in names}},
    )


def _enriched(logged: Finding, observed: Finding) -> Finding:
    if observed.evidence and set(observed.evidence) <= set(logged.evidence):  # a rule that serves both
        return logged
    origin = str(observed.location) if observed.location else Text("probed")
    evidence = (*logged.evidence, Evidence(observed.message, origin), *observed.evidence)
    actions = {step.action for step in observed.help if step.action}
    help_ = (*observed.help, *(step for step in logged.help if step.action not in actions))
    return replace(
        logged,
        evidence=tuple(dict.fromkeys(evidence)),
        help=tuple(dict.fromkeys(help_)),
        details=observed.details | logged.details,
    )


def merged(logged: Sequence[Finding], observed: Sequence[Finding]) -> tuple[Finding, ...]:
    """The log's findings lead. What the machine shows besides did not end this run, so it is a warning."""
    findings, rest = [], list(observed)
    for one in logged:
        same = [other for other in rest if other.cause == one.cause and agree(one.details, other.details)]
        if len(same) == 1:  # of several, the log does not say which
            rest.remove(same[0])
            one = _enriched(one, same[0])
        findings.append(one)
    return (*findings, *(replace(one, severity="warning") for one in rest))


def observed(log: Log, machine: Machine, probed: Facts, guard: Guard) -> Report:
    """What the machine shows by the joined facts, unless the log comes from another environment."""
    if note := disagreement(log.facts, probed):
        return Report(facts=machine.facts, findings=(), notes=(note,))
    return judge_machine(machine, guard)
