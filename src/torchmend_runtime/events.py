"""Reports to the torchmend that started this process: one JSON line an event, one file a process.

Outside torchmend, or when the folder cannot be written, nothing is written and nothing fails.
docs/run.md describes the format.
"""

import json
import linecache
import os
import sys
import time
from types import FrameType
from typing import Any, Dict, Iterable, List, Optional, Tuple

from . import private

VERSION = 1
FOLDER = "TORCHMEND_EVENTS"
Stack = List[Dict[str, Any]]  # outermost first

HOME = os.path.dirname(os.path.abspath(__file__)) + os.sep
_DEEPEST = 200


def host() -> str:
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return name or "localhost"


def number_in(*variables: str) -> Optional[int]:
    """The whole number in the first of these environment variables that holds one."""
    values = (os.environ.get(name, "").strip() for name in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def rank() -> Optional[int]:
    """Returns the rank that the process group gives, or else the one that the launcher gives."""
    distributed: Any = sys.modules.get("torch.distributed")
    try:
        if distributed.is_initialized():
            return int(distributed.get_rank())
    except Exception:  # torch is absent, half imported or built without distributed
        pass
    given = number_in("RANK", "OMPI_COMM_WORLD_RANK")
    if given is None and (number_in("SLURM_STEP_NUM_TASKS") or 0) > 1:
        return number_in("SLURM_PROCID")
    return given


def described(calls: Iterable[Tuple[str, int, str]]) -> Stack:
    """Takes the path, the line and the function of each call."""
    return [
        {
            "path": path,
            "line": line,
            "function": function,
            "code": private.hide(linecache.getline(path, line or 0).strip())[:300],
        }
        for path, line, function in calls
        if not path.startswith(HOME)
    ][-_DEEPEST:]


def _described(places: Iterable[Tuple[FrameType, int]]) -> Stack:
    return described((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in places)


def stack(frame: Optional[FrameType] = None) -> Stack:
    """The calls that led to `frame`, or to here, without the runtime's own."""
    import traceback

    return _described(reversed(list(traceback.walk_stack(frame or sys._getframe()))))


def stack_of(error: BaseException) -> Stack:
    import traceback

    return _described(traceback.walk_tb(error.__traceback__))


def own_file(suffix: str, pid: Optional[int] = None) -> Optional[str]:
    """Names a file of this process, or of a child, in the events folder. Returns None outside torchmend."""
    folder = os.environ.get(FOLDER)
    return os.path.join(folder, f"{host()}-{pid or os.getpid()}{suffix}") if folder else None


def record(kind: str, frames: Stack, values: Dict[str, Any]) -> Dict[str, Any]:
    return {
        "version": VERSION,
        "kind": kind,
        "time": time.time(),
        "host": host(),
        "pid": os.getpid(),
        "rank": rank(),
        "frames": frames,
        "values": values,
    }


def emit(kind: str, frames: Optional[Stack] = None, **values: Any) -> None:
    """Records an event. `frames` defaults to the caller's stack; pass [] when the place is of no interest."""
    path = own_file(".jsonl")
    if path is None:
        return
    line = record(kind, stack() if frames is None else frames, private.hide(values))
    try:
        # Opened anew each time, so that forks, threads and a job that closes its files need no care.
        with open(path, "ab", buffering=0, opener=private.opener) as file:
            file.write((json.dumps(line, default=lambda value: private.hide(str(value))) + "\n").encode())
    except (OSError, ValueError):
        pass
