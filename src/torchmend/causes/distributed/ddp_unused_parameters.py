"""A parameter got no gradient under DistributedDataParallel."""

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

UNUSED = Sign(
    Role.FAULT,
    r"expected to have finished reduction in the prior iteration",
    r"has parameters that were not used in producing",
    r"which did not receive grad for rank (?P<rank>\d+)",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    for listed in case.hits(UNUSED):
        if names := listed.quoted(r"did not receive grad for rank \d+: *([\w., ]{1,120})"):
            lead.cite(Text("no gradient reached: {names}", names=names.strip()), listed)
            return


CAUSE = Cause(
    id="ddp-unused-parameters",
    title=Text("some parameters got no gradient, and DDP waits for all of them"),
    why=Text(
        "a layer is never called, or is skipped for some batches, so its part of the gradient exchange "
        "never finishes"
    ),
    seen=(
        "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.",
    ),
    fix=(
        Help(Text("freeze or remove the unused layers before wrapping the model")),
        Help(
            Text(
                "if the skipping is intended, pass `find_unused_parameters=True` to "
                "`DistributedDataParallel`, which costs some speed"
            )
        ),
    ),
    check=Help(Text("to get the parameters' names, run again with `TORCH_DISTRIBUTED_DEBUG=DETAIL`")),
    safety=Safety.SAFE,
    look_alikes=("ddp-reused-parameters", "collective-mismatch"),
    sources=("torch/csrc/distributed/c10d/reducer.cpp",),
    signs={UNUSED: Level.SURE, symptoms.TIMEOUT: Level.RARE},
    weigh=weigh,
)
