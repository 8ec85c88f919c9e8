"""The folder that a run is kept in. Nothing here raises: the job matters more than its record."""

import contextlib
import itertools
import json
import os
import time
from pathlib import Path
from typing import Any

from torchmend._version import __version__
from torchmend.evidence.machine import codec
from torchmend.evidence.machine.files import is_file
from torchmend.launch import events, private
from torchmend.model import secrets
from torchmend.model.findings import Frame
from torchmend.model.job import RUN_MARKER, JobEvent

FORMAT = 1
SNAPSHOT, REPORT, EVENTS = "snapshot.json", "report.json", "events"
_DEFAULT = Path(".torchmend", "runs")


def host() -> str:
    """As the runtime names it. `platform.node` gives another name on Windows, longer or in lower case."""
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return name or "localhost"


def _slurm_task() -> tuple[str, int] | None:
    """Returns the name of the step and the number of this task, if srun has started several."""
    job, step, tasks, task = (
        os.environ.get(f"SLURM_{name}", "") for name in ("JOB_ID", "STEP_ID", "STEP_NUM_TASKS", "PROCID")
    )
    if all(value.isdecimal() for value in (job, step, tasks, task)) and int(tasks) > 1:
        return f"slurm-{job}.{step}", int(task)
    return None


class RunFolder:
    """Makes a folder under `parent`, or else a temporary one. `path` is None if neither can be written.

    The tasks of one srun step share a folder, so that each of them can see all the ranks.
    """

    def __init__(self, parent: str | None) -> None:
        shared = _slurm_task()
        self.task = shared[1] if shared else None
        self.path: Path | None = None
        self.log: Path | None = None
        self.problem: OSError | None = None
        self.own: list[JobEvent] = []  # what we recorded, whether or not the disk took it
        name = shared[0] if shared else time.strftime("%Y%m%d-%H%M%S")
        try:
            self._make(Path(parent or _DEFAULT), name)
            if parent is None:
                self._keep_out_of_git()
        except OSError as error:
            self.problem = error
            with contextlib.suppress(OSError):
                self._make(private.new_temporary_folder(), name)

    def _make(self, parent: Path, name: str) -> None:
        private.make_folder(parent)
        for attempt in itertools.count(1):
            path = parent / (name if attempt == 1 else f"{name}-{attempt}")
            log = path / ("output.log" if self.task is None else f"output-{self.task}.log")
            if os.path.lexists(path) and not self._may_join(path):
                continue
            private.make_folder(path / EVENTS)
            try:
                private.new_file(log)
            except FileExistsError:
                continue
            self.path, self.log = path, log
            self.keep(RUN_MARKER, json.dumps({"run": FORMAT, "torchmend": __version__}) + "\n")
            return

    def _may_join(self, path: Path) -> bool:
        """Tells whether another task of this step has made the folder."""
        return (
            self.task is not None
            and path.is_dir()
            and not (path.is_symlink() or (path / EVENTS).is_symlink())
        )

    def _keep_out_of_git(self) -> None:
        """Writes a `.gitignore`. If the runs lie behind a link into the user's folders, each gets its own."""
        assert self.path is not None
        is_linked = os.path.realpath(_DEFAULT) != str(Path(os.path.realpath("."), _DEFAULT))
        with contextlib.suppress(OSError):
            private.new_file((self.path if is_linked else _DEFAULT.parent) / ".gitignore", "*\n")

    @property
    def events(self) -> Path | None:
        return self.path / EVENTS if self.path else None

    def keep(self, name: str, text: str) -> bool:
        """Writes a file in one step, so that no reader finds half of it. Returns whether that worked."""
        if self.path is None:
            return False
        draft = self.path / f".{host()}-{os.getpid()}-{Path(name).name}"
        try:
            draft.unlink(missing_ok=True)
            private.new_file(draft, text)
            draft.replace(self.path / name)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            return False
        return True

    def takes_writes(self) -> bool:
        return self.keep(f"{EVENTS}/writable", "yes\n")

    def claim(self, name: str) -> bool:
        """Tells whether this task is the first of the step to ask for `name`."""
        if self.task is not None and self.events:
            with contextlib.suppress(OSError):
                try:
                    private.new_file(self.events / f"{name}.claimed")
                except FileExistsError:
                    return False
        return True

    def is_claimed(self, name: str) -> bool:
        return self.events is not None and is_file(self.events / f"{name}.claimed")

    def record(self, kind: str, values: object = None, frames: tuple[Frame, ...] = (), **where: Any) -> None:  # noqa: ANN401
        """Adds an event. It is ours and of now, unless `where` gives other fields of a JobEvent."""
        fields = {"time": time.time(), "host": host(), "pid": os.getpid(), **where}
        encoded = secrets.hide_in(codec.encode(values or {}))
        self.own.append(event := JobEvent(kind=kind, frames=frames, values=encoded, **fields))
        if self.events:
            with contextlib.suppress(OSError):
                private.new_file(self.events / self.own_file)
            with contextlib.suppress(OSError), (self.events / self.own_file).open("ab") as file:
                file.write(events.line_of(event))

    @property
    def own_file(self) -> str:
        return f"{host()}-{os.getpid()}.jsonl"
