"""Architecture flags that nvcc refuses."""

from collections.abc import Iterator

from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, rule
from torchmend.causes.in_source import FIX, OPTIONAL, if_unneeded, placed
from torchmend.causes.installation import nvcc_dropped_arch, nvcc_too_old_for_gpu
from torchmend.causes.installation._rejected_arch import rejected_arch
from torchmend.causes.tracing import locate
from torchmend.knowledge.cuda.targets import archs_of, distinct, refused, toolkit_for, unknown_to
from torchmend.model.facts import Certainty, Facts
from torchmend.model.findings import Evidence, Finding
from torchmend.model.log import Hit
from torchmend.model.source import Source
from torchmend.model.text import Text, some


@rule("targets")
def refused_flags(source: Source, facts: Facts) -> Iterator[Finding]:
    for targets in distinct(source):
        if not (kit := toolkit_for(targets, facts)):
            continue
        if facts.nvcc:
            said = Evidence(Text("nvcc is {version}", version=facts.nvcc), facts.where("nvcc"))
        else:
            text = Text("assumed: the build will use nvcc {cuda}, the version that torch has", cuda=kit.cuda)
            said = Evidence(text, facts.where("torch_cuda"))
        bad = refused(targets, facts)
        old = [flag for flag in bad if kit.has_dropped(min(archs_of(flag) - kit.archs))]
        for flags in filter(None, (old, [flag for flag in bad if flag not in old])):
            values = {"name": targets.name, "archs": some(unknown_to(kit, flags), 6), "nvcc": kit.cuda}
            # A later minor version of the toolkit would serve torch too, and may know the newer target.
            is_firm = facts.nvcc or flags is old
            cause = nvcc_dropped_arch.CAUSE if flags is old else nvcc_too_old_for_gpu.CAUSE
            found = cause.finding(
                Text("`{name}` asks for {archs}, which nvcc {nvcc} has dropped", **values)
                if flags is old
                else Text("`{name}` asks for {archs}, which nvcc {nvcc} does not know yet", **values),
                said,
                severity="error" if targets.needed and is_firm and not targets.optional else "warning",
                confidence="confirmed" if facts.nvcc and kit.certainty > Certainty.RECALLED else "likely",
                notes=[
                    Text("nvcc stops at such a target, whichever GPU you have"),
                    *if_unneeded(targets),
                    *([OPTIONAL] if targets.optional else []),
                ],
                details={
                    "extension": targets.name,
                    "arch": min(archs_of(flags[0]) - kit.archs),
                    "cuda": kit.cuda,
                },
                help=[FIX],
            )
            yield placed(found, [flag.spot for flag in flags])


def _refused_flag(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    arch = rejected_arch(hit)
    spots = [flag.spot for one in distinct(repo.source) for flag in one.flags if arch in archs_of(flag)]
    if lead.weight and locate(repo, lead, spots):
        lead.add(Clue.SLIGHT, Text("the build names sm_{arch} here", arch=arch), str(lead.places[0]))


LOCATE = {nvcc_dropped_arch.CAUSE: _refused_flag, nvcc_too_old_for_gpu.CAUSE: _refused_flag}
