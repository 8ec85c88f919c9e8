"""The copy of a job's output that is kept: bounded in size, and without its secrets."""

import contextlib
import mmap
import os
import select
import sys
import threading
import time
from functools import cache
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from torchmend.launch import private
from torchmend.model import secrets

_TAIL = 8 << 20
_TAIL_EVERY = 60  # seconds between two saves of the tail, once the head is full
_LONGEST_LINE = 1 << 16  # a longer one is not waited for
_CONTEXT = 1000  # bytes of the lines before, which may name a secret that follows
_KEPT, _LOST, _TRACEBACK_AT = range(3)  # places in the shared counters


def write_all(fd: int, data: memoryview) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])


@cache
def _clues() -> BytesAhoCorasick:
    return BytesAhoCorasick([clue.encode() for clue in secrets.CLUES], matchkind=MatchKind.LeftmostFirst)


def _with_clues(lines: bytes) -> bytes:
    """Returns the lines that hold a clue, each with the one after it."""
    kept, end, done = [], 0, 0
    for _, at, _ in _clues().find_matches_as_indexes(lines.lower()):
        if at >= end:
            start = max(lines.rfind(b"\n", end, at) + 1, done)
            end = lines.find(b"\n", at) + 1 or len(lines)
            done = lines.find(b"\n", end) + 1 or len(lines)
            kept.append(lines[start:done])
    return b"".join(kept)


class _Confidences:
    """A named pipe through which the job's processes tell the secrets in their own environments.

    A launch script may set some that we never see, and they must not be put on a disk to reach us.
    """

    def __init__(self) -> None:
        self.path: Path | None = None
        self._fd, self._unread = -1, b""
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                self.path = private.new_temporary_folder() / "secrets"
                os.mkfifo(self.path, 0o600)
                self.path.chmod(0o600)
                self._fd = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)

    def hear(self) -> None:
        with contextlib.suppress(OSError):
            *values, self._unread = (self._unread + os.read(self._fd, 1 << 16)).split(b"\0")
            secrets.remember(value.decode(errors="surrogateescape") for value in values)

    def close(self) -> None:
        if self.path:
            with contextlib.suppress(OSError):
                self.path.unlink(missing_ok=True)
                self.path.parent.rmdir()


class LogCopy:
    """`log` gets the first `head` bytes and the last 8 MB. A forked process may add to it for us."""

    def __init__(self, log: Path | None, head: int) -> None:
        self._ring = mmap.mmap(-1, _TAIL)
        self._counters = memoryview(mmap.mmap(-1, 64)).cast("q")
        self._head, self._log, self._saved_at = head, -1, time.monotonic()
        self._lock = threading.Lock()
        self._unfinished: dict[int, bytes] = {}  # each stream's last line, until it ends
        self._before: dict[int, bytes] = {}
        self._seen: dict[str, None] = {}
        self._taken = self._written = 0  # bytes of the head, before and after hiding
        self._confidences = _Confidences()
        with contextlib.suppress(OSError):
            self._log = os.open(log, os.O_WRONLY | getattr(os, "O_BINARY", 0)) if log else -1
        self._counters[_LOST] = self._log < 0

    def add(self, stream: int, data: memoryview) -> None:
        """A line is kept once it has ended, since its start alone may not show that it holds a secret."""
        text = self._unfinished.pop(stream, b"") + data
        end = text.rfind(b"\n") + 1
        end = text.rfind(b"\r", end) + 1 or end
        if len(text) - end > _LONGEST_LINE:
            end = text.rfind(b" ", -_LONGEST_LINE // 2) + 1 or len(text) - _LONGEST_LINE // 2
        self._unfinished[stream] = text[end:]
        with self._lock:
            if b"Traceback (most recent" in text[-(1 << 14) :]:
                self._counters[_TRACEBACK_AT] = time.time_ns()
            self._keep(stream, text[:end])

    def close(self) -> None:
        with self._lock:
            for stream, text in self._unfinished.items():
                self._keep(stream, text)
            self._save_tail()
        self._confidences.close()

    def _keep(self, stream: int, data: bytes) -> None:
        kept = self._counters[_KEPT]
        at, view = kept % _TAIL, memoryview(data)
        fits = min(len(data), _TAIL - at)
        self._ring[at : at + fits] = view[:fits]
        self._ring[: len(data) - fits] = view[fits:]
        self._counters[_KEPT] = kept + len(data)
        if kept == self._taken and kept < self._head:
            room = self._head - kept
            data = data if len(data) <= room else data[: data.rfind(b"\n", 0, room) + 1]
            before = self._before.get(stream, b"")
            self._before[stream] = _context(before + data[-secrets.KEY_REACH :])
            hidden = self._hidden(before, data)
            self._taken, self._written = kept + len(data), self._written + len(hidden)
            self._save(hidden)
        elif time.monotonic() - self._saved_at > _TAIL_EVERY:
            self._save_tail()

    def _hidden(self, before: bytes, data: bytes) -> bytes:
        self._confidences.hear()
        lead = before.decode(errors="surrogateescape")
        text = lead + data.decode(errors="surrogateescape")
        try:
            spans = secrets.find(text, self._seen, _with_clues) if data else []
        except Exception:  # a fault of ours costs the copy, and never the job's own output
            self._counters[_LOST] = True
            return b""
        return secrets.without(text, spans, len(lead)).encode(errors="surrogateescape") if spans else data

    def _save(self, data: bytes, at: int | None = None) -> None:
        if not self._counters[_LOST]:
            try:
                if at is not None:
                    os.ftruncate(self._log, os.lseek(self._log, at, os.SEEK_SET))
                write_all(self._log, memoryview(data))
            except OSError:
                self._counters[_LOST] = True

    def _save_tail(self) -> None:
        beyond = self._counters[_KEPT] - self._taken
        if beyond > 0 and not self._counters[_LOST]:
            tail = self.tail()
            start, gap = len(tail) - beyond, b""
            if start < 0:  # it starts at a whole line, with enough before that to judge it
                reach = secrets.KEY_REACH
                start = tail.find(b"\n", reach, reach + _LONGEST_LINE) + 1 or reach
                gap = f"\n[torchmend left out {beyond - len(tail) + start} bytes here]\n".encode()
            parts = [gap]
            while start < len(tail):  # in pieces, to bound the memory
                end = tail.find(b"\n", start + (1 << 20)) + 1 or len(tail)
                parts.append(self._hidden(tail[max(start - secrets.KEY_REACH, 0) : start], tail[start:end]))
                start = end
            self._save(b"".join(parts), self._written)
        self._saved_at = time.monotonic()

    @property
    def secrets_pipe(self) -> Path | None:
        return self._confidences.path

    @property
    def is_whole(self) -> bool:
        return not self._counters[_LOST]

    @property
    def traceback_at(self) -> float | None:
        """Tells when the job last printed a traceback."""
        return self._counters[_TRACEBACK_AT] / 1e9 or None

    def tail(self) -> bytes:
        """Returns the last 8 MB, as the job wrote them."""
        kept = self._counters[_KEPT]
        at = kept % _TAIL
        return self._ring[:at] if kept < _TAIL else self._ring[at:] + self._ring[:at]


def _context(kept: bytes) -> bytes:
    begun = kept.rfind(b"-----BEGIN", -secrets.KEY_REACH)
    is_in_a_key = begun >= 0 and b"-----END" not in kept[begun:]
    return kept[begun:] if is_in_a_key else kept[-_CONTEXT:]
