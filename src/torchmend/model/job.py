"""What the processes of a running command report about themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torchmend.model.findings import Frame

RUN_MARKER = "torchmend-run.json"  # the file that makes a folder a run's
TELLING = ("noticed", "replica", "worker")  # the kinds of event that may show that a job learns wrongly


def user_frame(frames: tuple[Frame, ...]) -> Frame | None:
    """The innermost frame in the user's own code."""
    return next((frame for frame in reversed(frames) if frame.is_user), None)


@dataclass(frozen=True, kw_only=True)
class JobEvent:
    """One record of `torchmend_runtime.events`. What `values` holds depends on `kind`."""

    kind: str
    time: float
    host: str
    pid: int
    rank: int | None = None
    frames: tuple[Frame, ...] = ()  # outermost first
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def process(self) -> tuple[str, int]:
        return self.host, self.pid

    @property
    def user_frame(self) -> Frame | None:
        return user_frame(self.frames)


def error_of(event: JobEvent) -> str:
    """The exception of a crash. One from a loader's worker or a replica ends with the original's."""
    headline = str(event.values.get("headline", ""))
    return headline.splitlines()[-1] if "Original Traceback" in headline else headline
