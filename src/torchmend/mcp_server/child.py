"""Runs a command of torchmend in a process of its own, so that it can report progress and be cancelled."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import psutil
from mcp.server.mcpserver.exceptions import ToolError

from torchmend.model.secrets import hide
from torchmend.model.text import printable, shorten

# With `-m`, a file of the project could stand in for one of our imports, and so get run.
_START = "import sys; sys.path[:] = filter(None, sys.path); from torchmend.cli import main; main()"
_POLL, _HEARTBEAT = 0.1, 5  # seconds
_GRACE = 20  # seconds for a cancelled command to take back what it has begun
_TAIL = 64 << 10
Progress = Callable[[float, str], Awaitable[None]]


class Done(NamedTuple):
    report: dict[str, Any]
    output: str  # the end of what a rehearsed job printed


def _tail(path: Path) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        return [printable(line) for line in hide(file.read().decode(errors="replace")).splitlines()]


async def _stop(process: anyio.abc.Process) -> None:
    with suppress(psutil.Error, ProcessLookupError):
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        with anyio.move_on_after(_GRACE):
            await process.wait()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        process.kill()
    await process.wait()


async def _watch(process: anyio.abc.Process, remarks: Path | None, progress: Progress) -> None:
    """The progress is the time so far. Its message is the command's last remark, if they are its own."""
    started = told = time.monotonic()
    said = ""
    while process.returncode is None:
        await anyio.sleep(_POLL)
        latest = "".join(_tail(remarks)[-1:]).strip() if remarks else ""
        if latest != said or time.monotonic() > told + _HEARTBEAT:
            said, told = latest, time.monotonic()
            await progress(round(told - started, 2), shorten(said, 200) or "running")


async def torchmend(
    words: Sequence[str], folder: str | None, progress: Progress, *, job: Sequence[str] = (), text: str = ""
) -> Done:
    """`job` is the user's command, and `text` goes to standard input. Without a report, raises ToolError."""
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise ToolError(f"`repo` must be a folder, and {shorten(folder, 200)!r} is none")
    is_a_rehearsal = words[0] == "rehearse"  # whose streams are the job's
    with tempfile.TemporaryDirectory(prefix="torchmend-") as scratch:
        given, out, remarks, saved = (Path(scratch, name) for name in ("in", "out", "err", "report.json"))
        given.write_bytes(text.encode(errors="replace"))
        options = ["--lang=en", "--format=json", *[f"--report={saved}"] * is_a_rehearsal]
        command = [sys.executable, "-c", _START, words[0], *options, *words[1:], *["--"] * bool(job), *job]
        with (
            given.open("rb") as stdin,
            out.open("ab") as stdout,
            (out if is_a_rehearsal else remarks).open("ab") as stderr,
        ):
            try:
                process = await anyio.open_process(
                    command,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=folder and Path(folder).expanduser(),
                )
            except (ValueError, OSError, subprocess.SubprocessError) as error:
                raise ToolError(f"the command could not start: {error}") from error
        try:
            await _watch(process, None if is_a_rehearsal else remarks, progress)
        finally:
            with anyio.CancelScope(shield=True):
                await (_stop(process) if process.returncode is None else process.aclose())
        lines = _tail(out if is_a_rehearsal else remarks)
        try:
            report = json.loads((saved if is_a_rehearsal else out).read_bytes())
        except (OSError, ValueError):
            complaints = [line for line in lines if line.startswith("torchmend: ")] or lines
            raise ToolError(shorten(" ".join(complaints[-2:]), 1500)) from None
    end = max(
        (
            at
            for at, line in enumerate(lines)
            if line.endswith("{") and lines[at + 1 : at + 2] == ['  "schema": 1,']
        ),
        default=len(lines),
    )
    return Done(report, "\n".join(line for line in lines[:end] if not line.startswith("torchmend: ")))
