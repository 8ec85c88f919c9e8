"""nvcc's refusal of an architecture, which is either newer than it or dropped by it."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead, Level
from torchmend.knowledge.cuda import toolkits
from torchmend.model.facts import Certainty, Trust
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

REJECTED = Sign(
    Role.FAULT,
    r"unsupported gpu architecture (?:compute|sm)_(?P<arch>\d{2,3})",
    r"value (?:compute|sm)_(?P<arch>\d{2,3})[af]? is not defined for option",
)


def rejected_arch(hit: Hit) -> int:
    # The folded text runs on into the next line, which may start with a digit.
    return int(hit.quoted(r"(?:architecture|value)\W+(?:compute|sm)_(\d{2,3})") or hit.values["arch"])


def judge(case: Case, hit: Hit, lead: Lead, *, dropped: bool) -> None:
    """Weigh one side of the question. The architecture alone nearly always answers it."""
    arch = lead.details["arch"] = rejected_arch(hit)
    kit = toolkits.toolkit(case.facts.nvcc)
    if kit and arch not in kit.archs:
        if kit.has_dropped(arch) != dropped:
            lead.doubt(Level.NONE)
            return
        lead.weight = Level.TELLING
        lead.cite(
            Text("nvcc {nvcc} does not know sm_{arch}", nvcc=kit.cuda, arch=arch), case.facts.where("nvcc")
        )
        if case.facts.firm("nvcc", Trust.INSTALLED) and kit.certainty > Certainty.RECALLED:
            lead.prove()
    elif arch >= 75:  # every toolkit that knew these still does, Thor's old number apart
        lead.weight = Level.TELLING if dropped == (arch == 101) else Level.NONE
    elif arch < 50:
        lead.weight = Level.TELLING if dropped else Level.NONE
    else:  # CUDA 13 dropped these; toolkits from before them are rare now, but old posts have them
        lead.weight = Level.LIKELY if dropped else Level.USUAL
    if kit and arch in kit.archs:
        lead.notes.append(
            Text("nvcc {nvcc} knows sm_{arch}, so the build ran another nvcc", nvcc=kit.cuda, arch=arch)
        )
