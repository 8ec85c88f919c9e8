"""Label files that are absent or damaged."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.data._label_files import Fault, flawed
from torchmend.causes.data.label_file_unreadable import CAUSE
from torchmend.model.findings import Finding, Help
from torchmend.model.labels import Flaw, Survey
from torchmend.model.text import Text

_AGAIN = CAUSE.fix[0].text
_FAULTS = {
    Flaw.UNREADABLE: Fault(lambda files: Text("{files} cannot be read", files=files), _AGAIN),
    Flaw.MISSING: Fault(lambda files: Text("the loader will not find {files}", files=files), _AGAIN),
    Flaw.NOT_COPIED: Fault(
        lambda files: Text("the copies lack {files}", files=files),
        Text("mend these files or extend the mapping, and repair again into a new folder"),
    ),
}


@rule(turn=3)
def in_files(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    return flawed(CAUSE, _FAULTS, survey, repair)
