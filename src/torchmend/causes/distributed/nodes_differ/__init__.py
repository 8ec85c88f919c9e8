"""The nodes of one job differ in their software."""

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Python
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

MISMATCH = Sign(
    Role.FAULT,
    r"is neither af_inet\(2\) nor af_inet6",
    r"mismatched nccl version detected",
    r"nccl versions? mismatch",
)
VERSION = Sign(Role.HINT, r"nccl version (?P<version>2\.\d\d?\.\d\d?)(?:\+cuda|nccl|\D)")


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is MISMATCH:
        if hit.says("af_inet"):  # an address read with another release's layout
            lead.doubt(Level.USUAL)
        return
    found = {"NCCL": {h.values["version"]: str(h.location) for h in case.hits(VERSION)}}
    found |= {"torch": case.printed["torch"], "CUDA": case.printed["torch_cuda"]}
    for name, origins in found.items():
        if len(origins) > 1:
            lead.message = Text("the nodes run different versions of {package}", package=name)
            for version, origin in list(origins.items())[:4]:
                lead.add(Clue.STRONG, Text("{package} is {version}", package=name, version=version), origin)
            return
    if lead.weight:
        lead.add(Clue.SLIGHT, Text("the run spans several machines"), hints.many_nodes(case))


CAUSE = Cause(
    id="nodes-differ",
    title=Text("the nodes run different versions of torch, CUDA or NCCL"),
    why=Text("ranks exchange binary messages whose layout changes between releases"),
    seen=(
        "node1:77:77 [0] NCCL INFO NCCL version 2.18.1+cuda12.1\nnode2:81:81 [0] NCCL INFO NCCL version "
        "2.14.3+cuda11.7\nncclInternalError: Internal check failed.",
    ),
    fix=(
        Help(Text("use one container image, or one environment on a shared disk, for all the nodes")),
        symptoms.TRY_CLUSTER,
    ),
    check=Check(
        Text("to check, compare this on every node"),
        Python("-c", "import torch; print(torch.__version__, torch.cuda.nccl.version())"),
    ),
    safety=Safety.ENVIRONMENT,
    look_alikes=("nccl-network", "collective-mismatch"),
    sources=("libnccl",),
    precedence=2,
    signs={
        MISMATCH: Level.TELLING,
        symptoms.NCCL_INTERNAL: Level.RARE,
        **dict.fromkeys(
            (
                symptoms.NCCL_SYSTEM,
                symptoms.NCCL_USAGE,
                symptoms.NCCL_CUDA,
                symptoms.TIMEOUT,
                symptoms.PEER_LOST,
                symptoms.HANG,
            ),
            Level.NONE,
        ),
    },
    weigh=weigh,
)
