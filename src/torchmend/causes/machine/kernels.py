"""torch's build against the cards and the driver: the rules that also serve a log, asked without one."""

from __future__ import annotations

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead
from torchmend.causes.installation import (
    cpu_only_torch,
    driver_too_old,
    gpu_newer_than_torch,
    gpu_older_than_torch,
)
from torchmend.causes.machine.common import (
    card_evidence,
    cards_given,
    finding,
    in_scope,
    known_cards,
    torch_evidence,
)
from torchmend.knowledge.cuda import toolkits
from torchmend.knowledge.cuda.compatibility import Fit
from torchmend.model.facts import Trust
from torchmend.model.findings import Confidence, Evidence, Finding, Help, Severity
from torchmend.model.log import Log
from torchmend.model.machine import Machine
from torchmend.model.text import Text
from torchmend.model.versions import numbers

_BROKEN_PARTS = {
    "libraries": Text("the cuDNN and cuBLAS of torch {torch} are known to fail on your {gpu}"),
    "cudnn": Text("the cuDNN of torch {torch} has no code for your {gpu}, so convolutions fail"),
    "nvrtc": Text("torch {torch} runs its ready kernels on your {gpu}, but cannot compile new ones for it"),
    "cufft": Text("the cuFFT of torch {torch} is known to fail on your {gpu}"),
}


def _case(machine: Machine) -> Case:
    facts = machine.facts
    log = Log(
        hits=(), tracebacks=(), facts=facts, node_facts={}, first_failed_rank=None, private_names=(), notes=()
    )
    return Case(log, facts)


def _finding(case: Case, lead: Lead, confidence: Confidence, severity: Severity = "error") -> Finding:
    cause = lead.cause
    return Finding(
        cause=cause.id,
        severity=severity,
        confidence=confidence,
        message=lead.message or cause.title,
        location=None,
        evidence=tuple(lead.evidence),
        notes=(*lead.notes, *([cause.wrong_fix] if cause.wrong_fix else [])),
        help=(*lead.advice(case), cause.check),
    )


def _inspected(case: Case, cause: Cause) -> Lead | None:
    lead = Lead(cause, None)
    if cause.inspect:
        cause.inspect(case, lead)
    return lead if lead.message else None


def kernel_findings(machine: Machine) -> Iterator[Finding]:
    if machine.torch is None:
        return
    case = _case(machine)
    for cause in (gpu_newer_than_torch.CAUSE, gpu_older_than_torch.CAUSE):
        if lead := _inspected(case, cause):
            yield _finding(case, lead, "confirmed" if lead.proven else "likely")
    for gpu, verdict in case.verdicts.items():
        for part in _BROKEN_PARTS if verdict.fit is Fit.PARTLY else ():
            if verdict.breaks(part):
                message = Text(_BROKEN_PARTS[part].template, torch=machine.facts.torch, gpu=gpu.name)
                evidence = [card_evidence(machine.facts, gpu), torch_evidence(machine)]
                cause = gpu_older_than_torch.CAUSE if part == "cudnn" else gpu_newer_than_torch.CAUSE
                lead = Lead(cause, None, message=message, evidence=evidence)
                yield _finding(case, lead, "likely", "error" if part in ("libraries", "cudnn") else "warning")


def old_driver_findings(machine: Machine) -> Iterator[Finding]:
    case = _case(machine)
    if in_scope(machine) and (lead := _inspected(case, driver_too_old.CAUSE)):
        # NVIDIA's forward-compatibility package brings a newer libcuda, for data-centre cards only.
        probed = None if machine.facts.firm("driver", Trust.GIVEN) else machine.torch
        compat = probed.compat_driver if probed else None
        if compat:
            lead.cite(
                Text("a forward-compatibility libcuda is in reach, which serves data-centre cards"), compat
            )
        yield _finding(case, lead, "possible" if compat else "confirmed", "warning" if compat else "error")
    else:
        yield from _driver_before_card(machine)


def _driver_before_card(machine: Machine) -> Iterator[Finding]:
    """A driver that lists a card knows it, so this needs one of the two to have been given."""
    facts = machine.facts
    if not facts.driver or not (cards_given(machine) or facts.firm("driver", Trust.GIVEN)):
        return
    for arch, gpu in sorted(known_cards(machine).items())[-1:]:
        branch = toolkits.first_driver_branch(arch)
        if branch and numbers(facts.driver)[:1] < (branch,):
            yield finding(
                "driver-too-old",
                Text("driver {driver} is older than your {gpu}", driver=facts.driver, gpu=gpu.name),
                card_evidence(machine.facts, gpu),
                Evidence(Text("the driver is {driver}", driver=facts.driver), facts.where("driver")),
                confidence="likely",
                help=[Help(Text("update the driver to branch {branch} or later", branch=branch))],
            )


def cpu_torch_findings(machine: Machine) -> Iterator[Finding]:
    facts = machine.facts
    if facts.torch_backend == "cpu" and facts.gpus:
        gpu = next(iter(known_cards(machine).values()), facts.gpus[0])
        message = Text(
            "torch {torch} was built without CUDA, so it cannot use your {gpu}",
            torch=facts.torch,
            gpu=gpu.name,
        )
        evidence = [
            torch_evidence(machine),
            Evidence(Text("the GPU is {name}", name=gpu.name), facts.where("gpus")),
        ]
        yield _finding(
            _case(machine), Lead(cpu_only_torch.CAUSE, None, message=message, evidence=evidence), "confirmed"
        )
