"""torch's own files against its RECORD."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.installed_package_edited import CAUSE
from torchmend.causes.on_machine import PROBLEMS, file_name, folder_of, reinstall
from torchmend.model.findings import Evidence, Finding, Location
from torchmend.model.machine import Machine
from torchmend.model.text import Text, some

_MOST_RELATED = 20


@rule("files")
def altered(machine: Machine, case: Case) -> Iterator[Finding]:
    torch = machine.torch
    if torch is None:
        return
    if torch.damaged:
        first = torch.damaged[0]
        yield CAUSE.finding(
            Text(
                "torch's `{name}` is {problem}, so `import torch` will probably fail",
                name=file_name(first.path),
                problem=PROBLEMS[first.problem],
            ),
            severity="error" if first.problem in ("truncated", "missing") else "warning",
            confidence="likely",
            at=[Location(one.path) for one in torch.damaged],
            help=[reinstall(machine, "--no-cache-dir", "--force-reinstall")],
        )
    if torch.record and (names := torch.record.edited + torch.record.missing):
        yield CAUSE.finding(
            Text("torch's Python files differ from what was installed: {names}", names=some(names)),
            Evidence(
                Text(
                    "{edited} edited and {missing} missing, of {count}",
                    edited=len(torch.record.edited),
                    missing=len(torch.record.missing),
                    count=torch.record.checked,
                ),
                "RECORD",
            ),
            severity="warning",
            at=[Location(f"{folder_of(torch.copy.path)}/{name}") for name in names[:_MOST_RELATED]],
            notes=[Text("reinstalling undoes the edits, so keep a copy of any that you need")],
            help=[reinstall(machine, "--no-deps", "--force-reinstall")],
        )
