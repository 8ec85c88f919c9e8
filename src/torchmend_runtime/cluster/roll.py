"""The roll call of `torchmend cluster`: each rank tells rank 0 what its `trial.py` has found so far.

It does not use torch's store, which waits for every rank and whose protocol differs between releases:
a missing node and a different torch are the very things to be reported. It runs in torchmend's own
interpreter, reads its settings from standard input, and prints what it has gathered as JSON.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from typing import Any, Callable, Dict, List, Optional

Message = Dict[str, Any]

_MARK = "torchmend-trial "
_LONGEST = 1 << 20  # bytes of a message
_OUTPUT = 12000  # characters kept of what a trial prints
_TO_ARRIVE, _TO_START = 0.5, 0.8  # of the time limit: to reach rank 0, and to import torch
_AFTER_FAILURE = 3  # seconds that the other ranks get, once one has failed
_WITH_TWO_TORCHES = 20  # seconds; they often wait for each other for ever, and the verdict is known
_LAST_WORDS = 1  # seconds


def _in_background(work: Callable[..., None], *arguments: Any) -> None:
    def quietly() -> None:
        with contextlib.suppress(OSError, ValueError):  # a peer has gone, or is no peer
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def _wait(condition: Callable[[], Any], until: float) -> bool:
    while not condition() and time.time() < until:
        time.sleep(0.02)
    return bool(condition())


class _Line:
    """A connection that carries one JSON object a line."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._file, self._lock = connection, connection.makefile("rb"), threading.Lock()

    def send(self, message: Message) -> None:
        with self._lock, contextlib.suppress(OSError):
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        message = json.loads(self._file.readline(_LONGEST))
        if not isinstance(message, dict):
            raise ValueError(message)
        return message


class _Trial:
    """The child in the user's interpreter. `state` is all that is known of this rank."""

    def __init__(self, settings: Message) -> None:
        self.state: Message = dict(settings["own"], stage="starting", resolves_to=None)
        self.on_change: Callable[[], None] = lambda: None
        self._output = ""
        self._child: Optional[subprocess.Popen] = None  # type: ignore[type-arg]
        _in_background(self._resolve)
        script = os.path.join(os.path.dirname(os.path.abspath(__file__)), "trial.py")
        # With this set, torch would wait for torchrun's store in place of starting one.
        env = dict(
            os.environ, TORCHELASTIC_USE_AGENT_STORE="False", PYTHONIOENCODING="utf-8:backslashreplace"
        )
        if sys.platform == "win32":  # torch 2.4 and later ask for libuv, which their builds for it may lack
            env.setdefault("USE_LIBUV", "0")
        env.setdefault("NCCL_DEBUG", "WARN")
        try:
            words = [settings["python"], script, str(self.state["local_rank"])]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env)
            _in_background(self._listen, self._child)
        except OSError as error:
            self.state.update(failed=True, output=f"{type(error).__name__}: {error}")

    def _resolve(self) -> None:
        """Gloo offers its peers the address that the host's name resolves to."""
        self.state["resolves_to"] = socket.gethostbyname(socket.gethostname())

    def _listen(self, child: Any) -> None:
        for raw in child.stdout:
            line = raw.decode(errors="replace")
            if line.startswith(_MARK):
                self.state.update(json.loads(line[len(_MARK) :]))
                self.on_change()
            elif line.strip():
                self._output = (self._output + line)[-_OUTPUT:]
        status = child.wait()
        if self.state["stage"] != "done":
            self.state.update(failed=True, output=self._output or f"exit code {status}")
            self.on_change()

    def begin(self, plan: Message) -> None:
        if self._child and self._child.stdin and self.state["rank"] in plan["members"]:
            with contextlib.suppress(OSError):
                self._child.stdin.write(json.dumps(dict(plan, rank=self.state["rank"])).encode() + b"\n")
                self._child.stdin.flush()

    def end(self) -> None:
        if self._child:
            with contextlib.suppress(OSError):
                self._child.kill()

    def last_words(self) -> Message:
        state = dict(self.state, last=True)
        return state if state["stage"] == "done" else {"output": self._output, **state}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


class _Hub:
    """Rank 0, which gathers the other ranks' states and hands out the plan."""

    def __init__(self, settings: Message, trial: _Trial) -> None:
        self._settings, self._trial = settings, trial
        self._states: Dict[int, Message] = {0: trial.state}
        self._lines: List[_Line] = []
        self._twice: List[int] = []

    def _listen(self) -> None:
        with contextlib.suppress(ImportError, ValueError, OSError):
            import resource

            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # a connection for each rank
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        server = socket.create_server(
            ("", self._settings["port"]), family=family, backlog=4096, dualstack_ipv6=both
        )
        _in_background(self._accept, server)

    def _accept(self, server: socket.socket) -> None:
        while True:
            _in_background(self._serve, _Line(server.accept()[0]))

    def _serve(self, line: _Line) -> None:
        line.send({"greeting": self._settings["greeting"]})
        state = line.receive()
        rank = state.get("rank")
        if not isinstance(rank, int) or not 0 <= rank < self._settings["world"]:
            return
        self._lines.append(line)
        if self._states.setdefault(rank, state) is not state:
            self._twice.append(rank)
            return
        if state.get("node") != self._trial.state["node"]:
            self._trial.state["address"] = line.connection.getsockname()[0].replace("::ffff:", "")
        try:
            while True:
                state.update(line.receive())
        finally:
            state["lost"] = not state.get("last")

    def _all(self, test: Callable[[Message], Any], ranks: Any) -> bool:
        return all(rank in self._states and test(self._states[rank]) for rank in ranks)

    def _plan(self, until: float) -> Optional[Message]:
        """Plans a test among the ranks that are ready. NCCL is used only if each has a GPU of its own."""
        ready = [
            one for _, one in sorted(self._states.items()) if one.get("stage") == "ready" and not _is_out(one)
        ]
        if not ready or ready[0]["rank"] != 0:
            return None
        cards = [one.get("card_uuid") or one["rank"] for one in ready]
        are_distinct = len(set(cards)) == len(cards)
        suits_nccl = are_distinct and all(one.get("cards") and one.get("nccl") for one in ready)
        leaders = {one.get("node"): one["rank"] for one in reversed(ready)}
        host = self._settings["host"]
        return {
            "backend": self._settings["backend"] or ("nccl" if suits_nccl else "gloo"),
            "members": [one["rank"] for one in ready],
            "leaders": sorted(leaders.values()),
            "address": "tcp://{}:{}".format(f"[{host}]" if ":" in host else host, _free_port()),
            "seconds": until - time.time(),
        }

    def _broadcast(self, message: Message) -> None:
        for line in list(self._lines):
            line.send(message)

    def run(self, start: float, end: float) -> Message:
        try:
            if self._settings["world"] > 1:
                self._listen()
        except OSError as error:
            return {"members": [self._trial.last_words()], "cannot_listen": error.strerror or str(error)}
        everyone = range(self._settings["world"])
        _wait(lambda: self._all(bool, everyone), start + _TO_ARRIVE * (end - start))
        _wait(lambda: self._all(_has_started, list(self._states)), start + _TO_START * (end - start))
        end -= 2 * _LAST_WORDS
        plan = self._plan(end)
        if plan:
            self._broadcast({"plan": plan})
            self._trial.begin(plan)
            members = plan["members"]
            if len({self._states[rank].get("torch") for rank in members}) > 1:
                end = min(end, time.time() + _WITH_TWO_TORCHES)

            def is_over() -> bool:
                return self._all(lambda one: one.get("stage") == "done" or _is_out(one), members)

            _wait(lambda: is_over() or any(_is_out(self._states[rank]) for rank in members), end)
            _wait(is_over, min(end, time.time() + _AFTER_FAILURE))
        self._broadcast({"over": True})
        others = [rank for rank in list(self._states) if rank]
        _wait(
            lambda: self._all(lambda one: one.get("last") or one.get("lost"), others),
            time.time() + _LAST_WORDS,
        )
        states = [
            dict(self._states[rank], lost=not self._states[rank].get("last")) for rank in sorted(others)
        ]
        return {
            "members": [self._trial.last_words(), *states],
            "backend": plan and plan["backend"],
            "tested": plan["members"] if plan else [],
            "twice": self._twice,
        }


def _is_out(state: Message) -> bool:
    return bool(state.get("failed") or state.get("lost"))


def _has_started(state: Message) -> bool:
    return state.get("stage") != "starting" or _is_out(state)


class _Spoke:
    """Any other rank, which reports to rank 0."""

    def __init__(self, settings: Message, trial: _Trial) -> None:
        self._settings, self._trial = settings, trial
        self._reason = "timed out"
        self._is_over = False

    def _connect(self) -> _Line:
        """Nothing is sent until the other side has shown that it is this job's rank 0."""
        while True:
            try:
                connection = socket.create_connection((self._settings["host"], self._settings["port"]), 3)
                line = _Line(connection)
                if line.receive() == {"greeting": self._settings["greeting"]}:
                    connection.settimeout(None)
                    return line
                raise ValueError
            except OSError as error:
                self._reason = error.strerror or str(error)
            except ValueError:
                self._reason = "another job, or another program, answers there"
            time.sleep(0.25)

    def _talk(self) -> None:
        line, trial = self._connect(), self._trial
        self._reason = "it answered at first, and then no more"
        trial.state["address"] = line.connection.getsockname()[0]
        trial.on_change = lambda: line.send(dict(trial.state))
        trial.on_change()
        message = line.receive()
        while "plan" in message:
            trial.begin(message["plan"])
            message = line.receive()
        line.send(trial.last_words())
        self._is_over = True

    def run(self, start: float, end: float) -> Message:
        _in_background(self._talk)
        if _wait(lambda: self._is_over, end):
            return {}
        return {"members": [self._trial.last_words()], "unreachable": self._reason}


def _follow(watcher: int, trial: _Trial) -> None:
    """A torchmend that is killed cannot end the trial, which may hold a GPU and hang for good."""
    while os.getppid() == watcher:
        time.sleep(0.1)
    trial.end()
    os._exit(1)


def main() -> None:
    settings = json.loads(sys.stdin.read())
    trial = _Trial(settings)
    if os.name == "posix":
        _in_background(_follow, settings["watcher"], trial)
    role = _Spoke(settings, trial) if trial.state["rank"] else _Hub(settings, trial)
    print(json.dumps(role.run(settings["start"], settings["end"])), flush=True)
    trial.end()
    os._exit(0)  # threads may be stuck in a name lookup


if __name__ == "__main__":
    main()
