"""An extension prints a launch error and carries on."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

PRINTED = Sign(
    Role.HINT,
    r"error in \w{3,60}: (?:an illegal memory|no kernel image|invalid device function|invalid configuration"
    r"|too many resources|misaligned)",
)


def inspect(case: Case, lead: Lead) -> None:
    hit = case.first(PRINTED)
    if hit and any(traceback.kind for traceback in case.log.tracebacks):
        lead.hit, lead.harmless = hit, True
        lead.add(Clue.DECISIVE, Text("the extension printed this error and did not raise it"), hit)


CAUSE = Cause(
    id="unchecked-kernel-launch",
    title=Text("an extension ignores its launch errors, so a later call gets the blame"),
    why=Text(
        "a failed launch only sets a flag; if the extension does not raise it, the run goes on with wrong "
        "values until another call reads the flag"
    ),
    seen=(),
    fix=(Help(Text("put `AT_CUDA_CHECK(cudaGetLastError());` after each `<<<...>>>` launch, and rebuild")),),
    check=Check(
        Text(
            "to check, run again with `CUDA_LAUNCH_BLOCKING=1`: the traceback should now end in the extension"
        )
    ),
    safety=Safety.SAFE,
    look_alikes=("extension-wrong-arch", "missing-device-guard"),
    visible_in="source",
    sources=("ATen/cuda/Exceptions.h",),
    inspect=inspect,
)
