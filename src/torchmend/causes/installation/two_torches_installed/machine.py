"""The copies of torch that the environment can see."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.two_torches_installed import CAUSE
from torchmend.causes.on_machine import reinstall
from torchmend.model.findings import Finding, Help, Location
from torchmend.model.machine import Machine
from torchmend.model.remedies import Pip
from torchmend.model.text import Text


@rule("files", turn=1)
def copies(machine: Machine, case: Case) -> Iterator[Finding]:
    """A venv that overrides its base's torch does so on purpose. The reverse is a surprise."""
    if not (torch := machine.torch):
        return
    remove = Pip("uninstall", "torch")
    hidden = next((one for one in torch.hidden if one.in_environment), None)
    if hidden and not torch.copy.in_environment:
        yield CAUSE.finding(
            Text(
                "two torches are installed, and {outer} from outside hides this environment's {own}",
                outer=torch.copy.version or "torch",
                own=hidden.version or "torch",
            ),
            severity="warning",
            at=[Location(torch.copy.path), Location(hidden.path)],
            help=[
                Help(
                    Text(
                        "take the outer one off PYTHONPATH, or set `PYTHONNOUSERSITE=1` if it is in the "
                        "user's site folder"
                    )
                )
            ],
        )
    if len(torch.registered) > 1:
        yield CAUSE.finding(
            Text(
                "two torches were installed over each other ({versions}), so their files may be mixed",
                versions=", ".join(torch.registered),
            ),
            severity="warning",
            at=[Location(torch.copy.path)],
            help=[
                Help(
                    Text("remove them all: repeat this until it finds none, and do the same with conda"),
                    remove,
                ),
                reinstall(machine, "--no-deps", "--force-reinstall"),
            ],
        )
