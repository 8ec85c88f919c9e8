"""The libraries that torch needs and the loader cannot find."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.cuda_library_missing import CAUSE
from torchmend.causes.on_machine import PROBED, reinstall
from torchmend.model.findings import Evidence, Finding, Location
from torchmend.model.machine import Machine
from torchmend.model.text import Text, some


@rule("libraries")
def not_found(machine: Machine, case: Case) -> Iterator[Finding]:
    if (torch := machine.torch) and (missing := torch.missing_libraries):
        yield CAUSE.finding(
            Text("torch needs {names}, which cannot be found", names=some([one.name for one in missing])),
            *(
                Evidence(Text("`{name}` is needed by `{user}`", name=one.name, user=one.needed_by), PROBED)
                for one in missing[:3]
            ),
            confidence="confirmed" if machine.environment.started else "likely",
            details={"library": missing[0].name},
            at=[Location(torch.copy.path)],
            help=[reinstall(machine, "--force-reinstall")],
        )
