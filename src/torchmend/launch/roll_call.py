"""Runs this rank's part of `torchmend cluster`, and reads what it gathered."""

import contextlib
import hashlib
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from torchmend.evidence.machine import codec
from torchmend.evidence.machine.child import last_line
from torchmend.evidence.machine.files import text_of
from torchmend.launch.folder import host
from torchmend.launch.process import Job
from torchmend.launch.signals import Signals, die_of
from torchmend.model.cluster import Gathered, Member, Seat
from torchmend.model.errors import InputError
from torchmend.model.secrets import hide_in
from torchmend.model.text import Text
from torchmend.remedies.runtime_copy import runtime_folder

_PROTOCOL = 1
_RESERVE = 2  # seconds of the limit, for ending the trial and writing the report
_SETTINGS = ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")


def _node() -> str:
    """Containers of one machine are nodes of their own if they have networks of their own."""
    parts = [host(), text_of("/proc/sys/kernel/random/boot_id")]
    with contextlib.suppress(OSError):
        parts.append(str(Path("/proc/self/ns/net").readlink()))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def _interfaces() -> dict[str, list[str]]:
    with contextlib.suppress(OSError):
        down = {name for name, stats in psutil.net_if_stats().items() if not stats.isup}
        return {
            name: [one.address for one in addresses if one.family.name in ("AF_INET", "AF_INET6")]
            for name, addresses in psutil.net_if_addrs().items()
            if name not in down
        }
    return {}


def _own(seat: Seat) -> dict[str, object]:
    driver = re.search(r"\b\d{3}\.\d+(?:\.\d+)?\b", text_of("/proc/driver/nvidia/version"))
    return {
        "rank": seat.rank,
        "local_rank": seat.local_rank,
        "host": host(),
        "node": _node(),
        "interfaces": _interfaces(),
        "settings": {name: os.environ[name] for name in _SETTINGS if os.environ.get(name)},
        "driver_version": driver[0] if driver else None,
    }


def _decoded(said: dict[str, Any]) -> Gathered:
    """A rank whose answer makes no sense counts as missing."""
    members = []
    for one in said.get("members", ()):
        with contextlib.suppress(InputError):
            members.append(codec.decode(Member, one))
    return codec.decode(Gathered, {**said, "members": []})._replace(members=tuple(members))


def roll_call(seat: Seat, python: str, backend: str | None, start: float, seconds: float) -> Gathered:
    """Has no members on a rank that has reported to rank 0. Returns within `seconds` of the time `start`."""
    end = start + seconds - _RESERVE
    settings = {
        **codec.encode(seat),
        "own": _own(seat),
        "python": python,
        "backend": backend,
        "greeting": f"torchmend cluster {_PROTOCOL} {os.environ.get('SLURM_JOB_ID', '')}",
        "start": start,
        "end": end,
        "watcher": os.getpid(),
    }
    command = [sys.executable, "-I", "-S", str(runtime_folder() / "cluster" / "roll.py")]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as answer, Signals() as signals:
        given.write(json.dumps(settings).encode())
        given.seek(0)
        job = Job(command, os.environ, stdin=given.fileno(), stdout=answer.fileno(), stderr=answer.fileno())
        while job.wait(0.05) is None and time.time() < end + 1 and not signals.ending:
            pass
        job.end(grace=0)
        if signals.ending:
            die_of(signals.ending)
        answer.seek(0)
        text = answer.read().decode(errors="replace")
    try:
        return _decoded(hide_in(json.loads(text)))
    except ValueError:
        raise InputError(
            Text("the roll call failed: {reason}", reason=last_line(text) or Text("no answer"))
        ) from None
