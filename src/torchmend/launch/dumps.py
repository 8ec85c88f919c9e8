"""Reads the stacks that faulthandler writes: at a native crash, and when a process is asked for one."""

import contextlib
import linecache
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from torchmend.launch.events import frame
from torchmend.model.findings import Frame

_LONGEST = 1 << 20
_FATAL = re.compile(r"(?:Fatal Python error|Windows fatal exception): (\w+)")
_SIGNALS = {
    "Segmentation": "SIGSEGV",
    "access": "SIGSEGV",
    "Bus": "SIGBUS",
    "Aborted": "SIGABRT",
    "Floating": "SIGFPE",
    "Illegal": "SIGILL",
}
_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}) in (.*)$', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U000[0-9a-f]{5})")


def _text(path: Path, start: int = 0) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(start)
        text = file.read(_LONGEST).decode(errors="replace")
        return _ESCAPE.sub(lambda match: chr(int(match[1][1:], 16)), text)
    return ""


def _frames(section: str) -> tuple[Frame, ...]:
    return tuple(
        frame(path, int(line), function, linecache.getline(path, int(line)).strip())
        for path, line, function in reversed(_FRAME.findall(section))
        if not re.search(r"torchmend_runtime[/\\](?:watch|guard|boot)", path)
    )


def crashes(events: Path) -> Iterator[tuple[tuple[str, int], float, str, tuple[Frame, ...]]]:
    """Yields the process, time, signal and stack of each crash. A worker's is filed under its parent."""
    for path in events.glob("*.stacks"):
        host, _, pid = path.stem.rpartition("-")
        text = _text(path)
        known = [match for match in _FATAL.finditer(text) if match[1] in _SIGNALS]
        # On Windows a process may have caught all but the last.
        fatal = known[-1 if known[0][0].startswith("Windows") else 0] if known else None
        if fatal and pid.isdecimal():
            dump = _FATAL.split(text[fatal.end() :])[0]
            threads = [part for part in dump.split("\n\n") if _FRAME.search(part)]
            # A thread of the library's own has no Python stack. The main thread, which is last, called it.
            current = [part for part in threads if "Current thread" in part] or threads[-1:] or [""]
            with contextlib.suppress(OSError):
                yield (host, int(pid)), path.stat().st_mtime, _SIGNALS[fatal[1]], _frames(current[0])


def ask_for_stack(process: psutil.Process, path: Path) -> tuple[Frame, ...]:
    """Works while the process holds the interpreter's lock. `path` is the file that it will write to."""
    with contextlib.suppress(OSError, psutil.Error, AttributeError):  # Windows has no such signal
        start = path.stat().st_size
        process.send_signal(signal.SIGURG)
        size = start
        for _ in range(20):
            time.sleep(0.025)
            size, before = path.stat().st_size, size
            if start < size == before:
                break
        return _frames(_text(path, start))
    return ()


def tidy(events: Path) -> None:
    for path in (*events.glob("*.stacks"), *events.glob("*.pulse~")):
        with contextlib.suppress(OSError):
            if path.suffix != ".stacks" or not path.stat().st_size:
                path.unlink()
