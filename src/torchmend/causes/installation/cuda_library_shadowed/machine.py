"""The libraries that the loader would take in place of torch's own."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.cuda_library_shadowed import CAUSE
from torchmend.causes.on_machine import PROBED, file_name, folder_of
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.machine import Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text


@rule("libraries", turn=1)
def shadowed(machine: Machine, case: Case) -> Iterator[Finding]:
    if not (machine.torch and machine.torch.shadows and machine.facts.torch_backend in ("cuda", None)):
        return
    # The worst comes first, since it gives the finding its headline.
    shadows = sorted(machine.torch.shadows, key=lambda one: not one.lacks and one.own is not None)
    first = shadows[0]
    if first.own is None:
        message = Text(
            "{variable} puts the toolkit's stub in place of the driver's library", variable=first.variable
        )
        evidence = []
    else:
        message = Text(
            "{variable} puts another `{name}` in place of torch's own",
            variable=first.variable,
            name=file_name(first.loaded),
        )
        evidence = [Evidence(Text("torch's own is `{path}`", path=first.own), PROBED)]
    if first.lacks:
        evidence.append(
            Evidence(Text("the other one lacks `{symbol}`, which is needed", symbol=first.lacks[0]), PROBED)
        )
    fails = bool(first.lacks) or first.own is None
    yield CAUSE.finding(
        message,
        *evidence,
        severity="error" if fails else "warning",
        confidence="confirmed" if fails else "possible",
        details={"library": file_name(first.loaded), "variable": first.variable},
        at=[Location(one.loaded) for one in shadows],
        help=[
            Help(
                Text(
                    "take `{folder}` out of {variable}; to try that, clear it",
                    folder=folder_of(first.loaded),
                    variable=first.variable,
                ),
                Setting({first.variable: None}),
            )
        ],
    )
