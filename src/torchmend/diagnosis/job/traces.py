"""What went wrong in a rehearsal with no traceback of the script's: its sandbox, or a native crash."""

import re
from collections.abc import Sequence
from dataclasses import replace

from torchmend.diagnosis.job import deaths
from torchmend.diagnosis.job.failures import Failure
from torchmend.model.findings import Finding
from torchmend.model.job import JobEvent
from torchmend.model.rehearsal import Ending, no_room
from torchmend.model.run import Memory
from torchmend.model.text import Text

_NO_ROOM = re.compile(
    r"No space left on device|Disk quota exceeded|"
    r"PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+"
)
_OF_FILES = re.compile(
    r"(?i)Errno|OSError|read-only|permission|cannot be opened|does not exist|unable to open"
)


def obstacle(ending: Ending, crash: JobEvent | None, went_well: bool) -> str | None:
    """How the sandbox itself stopped the run, if it did. `crash` is the first exception."""
    headline = crash.values["headline"] if crash and not went_well else ""
    if ending.how == "full" or (ending.sandbox != "none" and _NO_ROOM.search(headline)):
        return no_room(ending.temporary)
    if ending.sandbox == "copy" and "rmtree on a symbolic link" in headline:
        return Text(
            "the script removes a folder that is only a link in the sandbox's copy, and cannot go on there"
        )
    refused = [change.path for change in ending.changes if change.action == "refused"]
    is_failed = not went_well and ending.how in ("exited", "halted", "stopped")
    if not (refused and is_failed and (crash is None or _OF_FILES.search(headline))):
        return None
    return Text(
        "the script failed after its write to `{path}` was refused, since the sandbox on this machine could "
        "not have taken it back; point the script at a path inside the working folder",
        path=refused[-1],
    )


def native_crash(events: Sequence[JobEvent], root: str) -> Finding:
    failures = [Failure(replace(one, kind="crash"), signal=one.values["signal"]) for one in events]
    return deaths.death_finding(failures, Memory(), root)
