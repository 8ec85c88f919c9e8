"""Extensions that a rehearsed job imported, and that are not built here."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.in_job import event_finding
from torchmend.causes.installation.extension_not_built import CAUSE
from torchmend.model.findings import Details, Finding
from torchmend.model.rehearsal import Rehearsal
from torchmend.model.text import Text


@rule()
def absent(rehearsal: Rehearsal) -> Iterator[Finding]:
    if events := rehearsal.of["extension-absent"]:
        names = list(dict.fromkeys(event.values["module"] for event in events))
        message = Text("`{name}` is not built here, and the real run needs it", name=", ".join(names))
        details: Details = {"extension": names[0]}
        yield event_finding(CAUSE, events, message, root=rehearsal.root, severity="warning", details=details)
