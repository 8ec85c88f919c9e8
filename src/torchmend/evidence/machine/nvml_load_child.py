"""Prints each GPU's load as a line of JSON, again and again, until its input ends.

Runs as a script in its own process: a hung driver never returns. Its argument is the folder of pynvml.
"""

import json
import os
import sys
import threading
import time
from typing import Any


def _card(nvml: Any, index: int) -> dict[str, object] | None:  # noqa: ANN401 - pynvml is untyped
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
    except nvml.NVMLError:
        return None
    card = {"used": memory.used >> 20, "total": memory.total >> 20, "percent": None, "pids": []}
    try:
        card["pids"] = [one.pid for one in nvml.nvmlDeviceGetComputeRunningProcesses(handle)]
        card["percent"] = nvml.nvmlDeviceGetUtilizationRates(handle).gpu
    except nvml.NVMLError:  # MIG and WSL give no such figures
        pass
    return card


def _leave_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    import pynvml

    threading.Thread(target=_leave_with_parent, daemon=True).start()
    pynvml.nvmlInit()
    for count in range(sys.maxsize):
        cards = [_card(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
        print(json.dumps({"time": time.time(), "cards": cards}), flush=True)
        time.sleep(0.25 if count < 240 else 2)
