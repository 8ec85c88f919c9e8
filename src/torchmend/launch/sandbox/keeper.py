"""The process between torchmend and the job: it sets up the layer, starts the job and outlives it.

It reads lines from one pipe: the order, then `go`. When that pipe closes, for whatever reason, it ends the
job and tidies up. It reports on another pipe, in lines of JSON.
"""

import contextlib
import errno
import json
import os
import queue
import select
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from typing import BinaryIO

import psutil

from torchmend.launch.sandbox import bystanders, kernel, loopback, writes
from torchmend.launch.sandbox.calls import Call, Listener
from torchmend.launch.sandbox.copied import Copied
from torchmend.launch.sandbox.layer import Layer, Order
from torchmend.launch.sandbox.overlay import Overlay

_LAYERS: dict[str, type[Layer]] = {"overlay": Overlay, "copy": Copied, "none": Layer}
_LIFELINE, _CONFINED = "TORCHMEND_LIFELINE", "TORCHMEND_CONFINED"  # read by `torchmend_runtime.virtual`
_IGNORED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def _reap() -> Iterator[tuple[int, int]]:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def _end_all() -> None:
    """All are stopped first, so that none sees another die. One that is stuck in a driver is left."""
    deadline = time.monotonic() + 5
    while (members := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in members:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        time.sleep(0.01)
        list(_reap())


class _Keeper:
    def __init__(self, order: Order, control: BinaryIO, reports: int) -> None:
        self._order, self._control, self._reports = order, control, reports
        self._layer = Layer(order)
        self._listener: Listener | None = None
        self._results: queue.SimpleQueue[OSError | int | None] = queue.SimpleQueue()
        self._go = threading.Event()
        self._said: set[str] = set()

    def tell(self, kind: str, **values: object) -> None:
        line = json.dumps({"kind": kind, **values}).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):  # torchmend has been killed
            while line:
                line = line[os.write(self._reports, line) :]

    def _start(self) -> None:
        """Runs in a thread of its own, since the filter and the rules must not bind the keeper itself."""
        names = ["execve", "exit_group", *bystanders.CALLS, *loopback.CALLS]
        try:
            try:
                self._listener = Listener(
                    [*names, *(("chdir", *writes.CALLS) if self._layer.watches_writes else ())]
                )
                self._order.env[_CONFINED] = "1"
            except OSError:
                if self._layer.needs_listener:
                    raise
            self._layer.bind_thread()
        except OSError as error:
            self._results.put(error)
            return
        self._results.put(None)
        self._go.wait()
        self._results.put(os.fork() or self._become_the_job())

    def _become_the_job(self) -> int:
        try:
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(self._order.command[0], self._order.command, self._order.env)
        except OSError as error:
            self.tell("cannot-start", errno=error.errno)
        finally:
            os._exit(127)

    def _judge(self, call: Call) -> int | None:
        if call.name == "exit_group":
            self.tell("left", pid=call.process(), status=call.number(0) & 0xFF)
        elif call.name == "execve":
            self._layer.before_program(os.path.normpath(call.path(None, 0)))
        elif call.name == "chdir":
            self._layer.before_entering(call.path(None, 0))
        elif call.name in loopback.CALLS:
            loopback.confine(call)
        elif call.name in bystanders.CALLS:
            return 0 if bystanders.withhold(call) else None
        else:
            for write in writes.writes_of(call):
                if not self._layer.before_write(write):
                    if write.path not in self._said:
                        self._said.add(write.path)
                        self.tell("change", action="refused", path=write.path)
                    return errno.EROFS
        return None

    def _serve(self, job: object) -> None:
        events = select.poll()
        events.register(self._control, select.POLLIN)
        if self._listener:
            events.register(self._listener, select.POLLIN)
        while True:
            for source, what in events.poll(20):
                if source == self._control.fileno():
                    return
                if not (self._listener and what & select.POLLIN):
                    events.unregister(source)  # the last process of the job has gone
                    continue
                with contextlib.suppress(OSError):
                    call, error = self._listener.receive(), None
                    with contextlib.suppress(OSError, ValueError, psutil.Error):
                        error = self._judge(call)
                    self._listener.answer(call, error)
            for pid, status in _reap():
                if pid == job:
                    self.tell("ended", status=status)

    def _hold_lifeline(self) -> None:
        """Should the keeper be killed, this pipe's closing ends each Python of the job."""
        if kernel.release() >= (5, 6):  # before that, any reader's leaving would do it too
            with contextlib.suppress(OSError):
                os.mkfifo(path := os.path.join(self._order.shared, "lifeline"))
                os.open(path, os.O_RDWR)
                self._order.env[_LIFELINE] = path

    def run(self) -> None:
        kernel.become_reaper()
        self._hold_lifeline()
        try:
            self._layer = _LAYERS[self._order.layer](self._order)
            threading.Thread(target=self._start, daemon=True).start()
            if isinstance(failure := self._results.get(), OSError):
                raise failure
        except OSError as error:
            self.tell("declined", errno=error.errno, reason=error.strerror or str(error))
            return
        self.tell("ready", prefix=self._layer.prefix, pid=os.getpid())
        if not self._control.readline():
            list(self._layer.finish())
            return
        self._go.set()
        job = self._results.get()
        os.setsid()  # the job stays with the terminal, and a signal to that whole group spares the keeper
        try:
            self._serve(job)
        finally:
            _end_all()
        for change in self._layer.finish():
            self.tell("change", action=change.action, path=change.path)


def _remove(folder: str) -> None:
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def main(control: int, reports: int) -> None:
    """The keeper is a child of this process, which sees none of its mounts and so can safely tidy up."""
    for number in _IGNORED:  # a handler, unlike SIG_IGN, is not passed on to the job
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    for descriptor in (control, reports):
        os.set_inheritable(descriptor, False)
    with open(control, "rb", buffering=0) as lines:
        order = Order(**json.loads(lines.readline()))
        kernel.become_reaper()
        if not (keeper := os.fork()):
            _Keeper(order, lines, reports).run()
            os._exit(0)
    os.close(reports)
    os.setsid()
    os.waitpid(keeper, 0)
    _end_all()
    _remove(order.scratch)
