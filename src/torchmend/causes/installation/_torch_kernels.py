"""torch's build against the GPUs of a machine: what the causes for a too new and a too old GPU share."""

from collections.abc import Iterator, Mapping

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead
from torchmend.causes.on_machine import card_evidence, gpu_details, torch_evidence
from torchmend.knowledge.cuda.compatibility import Fit
from torchmend.model.findings import Finding, Severity
from torchmend.model.text import Text


def misfits(case: Case, cause: Cause, broken: Mapping[str, tuple[Severity, Text]]) -> Iterator[Finding]:
    """`broken` words the parts of a build that fail on a GPU on which the rest runs."""
    if lead := cause.inspected(case):
        yield lead.finding(case, "confirmed" if lead.proven else "likely")
    facts = case.facts
    for gpu, verdict in case.verdicts.items():
        for part, (severity, text) in broken.items():
            if verdict.fit is Fit.PARTLY and verdict.breaks(part):
                message = Text(text.template, torch=facts.torch, gpu=gpu.name)
                evidence = [card_evidence(facts, gpu), torch_evidence(facts)]
                lead = Lead(cause, None, message=message, evidence=evidence, details=gpu_details(gpu))
                yield lead.finding(case, "likely", severity)
