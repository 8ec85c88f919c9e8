"""Passes the job's output on unchanged, and keeps a copy of bounded size.

The work is done in a process of its own, which lives as long as the job writes. So the job keeps its
output even if torchmend is killed.
"""

import codecs
import contextlib
import errno
import io
import mmap
import os
import signal
import sys
import threading
import time
from pathlib import Path

from torchmend.launch.log_copy import LogCopy, write_all
from torchmend.model.charset import code_page

if sys.platform != "win32":
    import fcntl
    import termios

_CHUNK = 1 << 20
_GATHER = 0.002  # seconds
_PASSED, _WRITING = 0, 2  # places in the shared counters; each stream has one of both


def _same_file(one: int, other: int) -> bool:
    first, second = os.fstat(one), os.fstat(other)
    return os.path.samestat(first, second) and first.st_ino != 0


class _Console:
    """A Windows console takes characters, and a job writes either UTF-8 or the system's code page."""

    def __init__(self, target: int) -> None:
        self._target, self._unfinished = target, b""

    def write(self, data: memoryview) -> None:
        whole = self._unfinished + data
        decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")()
        try:
            text = decoder.decode(whole)
        except UnicodeDecodeError:
            decoder = codecs.getincrementaldecoder(code_page())("replace")
            text = decoder.decode(whole)
        self._unfinished = decoder.getstate()[0]
        with open(self._target, "wb", closefd=False) as console:  # Python's own, which reads UTF-8
            console.write(text.encode())


class _Stream:
    """A pipe, or a pseudo-terminal if `target` is a terminal: colours and progress bars depend on that."""

    def __init__(self, target: int) -> None:
        self.target, self.room = target, 0
        self.console = _Console(target) if sys.platform == "win32" and os.isatty(target) else None
        if sys.platform != "win32" and os.isatty(target):
            with contextlib.suppress(OSError, termios.error):
                self.source, self.inlet = os.openpty()
                modes = termios.tcgetattr(target)
                modes[1] &= ~termios.OPOST  # the real terminal does that, once
                termios.tcsetattr(self.inlet, termios.TCSANOW, modes)
                self.resize()
                return
        self.source, self.inlet = os.pipe()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self.room = fcntl.fcntl(self.source, fcntl.F_SETPIPE_SZ, _CHUNK)

    def write(self, data: memoryview) -> None:
        if self.console:
            self.console.write(data)
        else:
            write_all(self.target, data)

    def resize(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                size = fcntl.ioctl(self.target, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(self.source, termios.TIOCSWINSZ, size)


class Relay:
    """Of the output, `log` gets the first `head` bytes and the last 8 MB. Make it before any thread."""

    def __init__(self, log: Path | None, head: int) -> None:
        self.copy = LogCopy(log, head)
        self._counters = memoryview(mmap.mmap(-1, 64)).cast("q")
        self._streams = [_Stream(fd) for fd, file in ((1, sys.__stdout__), (2, sys.__stderr__)) if file]
        inlets = {stream.target: stream.inlet for stream in self._streams}
        if len(inlets) == 2 and _same_file(1, 2):  # one stream keeps the two in their order
            spare = self._streams.pop()
            os.close(spare.source)
            os.close(spare.inlet)
            inlets[2] = inlets[1]
        self.stdout, self.stderr = inlets.get(1), inlets.get(2)
        self._pid: int | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        if sys.platform == "win32":
            self._thread.start()
        elif pid := os.fork():
            self._pid = pid
            for stream in self._streams:
                os.close(stream.source)
        else:
            self._live_alone()

    def _live_alone(self) -> None:
        try:
            for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXFSZ"):
                signal.signal(getattr(signal, name), signal.SIG_IGN)
            signal.signal(signal.SIGWINCH, self._resize)
            self.close_inlets()
            self._work()
        finally:
            os._exit(0)

    def _resize(self, *_: object) -> None:
        for stream in self._streams:
            stream.resize()

    def _work(self) -> None:
        threads = [
            threading.Thread(target=self._pass_on, args=pair, daemon=True)
            for pair in enumerate(self._streams)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self._counters[_WRITING] = True  # saving the end of a long log takes a moment
        self.copy.close()

    def _pass_on(self, number: int, stream: _Stream) -> None:
        buffer, read_at = memoryview(bytearray(_CHUNK)), 0.0
        # A pseudo-terminal ends with an error. Closing ours gives the job the SIGPIPE that we were given.
        with contextlib.suppress(OSError), io.FileIO(stream.source) as source:
            while size := source.readinto(buffer):
                self._counters[_WRITING + number] = True
                self._counters[_PASSED + number] += size
                try:
                    self.copy.add(number, buffer[:size])
                    stream.write(buffer[:size])
                except OSError as error:  # with a full disk or a closed terminal, the job goes on
                    if error.errno == (errno.EINVAL if sys.platform == "win32" else errno.EPIPE):
                        return
                finally:
                    self._counters[_WRITING + number] = False
                # Waking us for each small write slows the writer, so they gather if the pipe has room.
                before, read_at = read_at, time.monotonic()
                if size * _GATHER < (read_at - before) * stream.room / 2:
                    time.sleep(_GATHER)

    @property
    def hides_console(self) -> bool:
        """Tells whether the job gets a pipe where it would have had a Windows console."""
        return any(stream.console for stream in self._streams)

    @property
    def passed(self) -> int:
        return sum(self._counters[_PASSED:_WRITING])

    @property
    def is_held_up(self) -> bool:
        """Tells whether it waits for its own reader, such as a pager."""
        return any(self._counters[_WRITING:])

    def close_inlets(self) -> None:
        """Closes our ends of the job's streams. Call it once the job has inherited them."""
        for stream in self._streams:
            os.close(stream.inlet)

    def _is_at_work(self) -> bool:
        with contextlib.suppress(ChildProcessError):  # with SIGCHLD ignored, it leaves no status
            return self._thread.is_alive() if self._pid is None else not os.waitpid(self._pid, os.WNOHANG)[0]
        return False

    def finish(self) -> None:
        """Waits for the rest of the output, though not for a silent process that still holds the streams."""
        passed, deadline = -1, 0.0
        while self._is_at_work():
            if self.passed != passed or self.is_held_up:
                passed, deadline = self.passed, time.monotonic() + 3
            elif time.monotonic() > deadline:
                return
            time.sleep(0.002)
