"""Runs FOLDER/*/train.py, each rank in a fork with the case's folder for its events. This imports torch once."""

import atexit
import json
import os
import runpy
import sys
import time
import traceback
from pathlib import Path

import torch

torch.optim.SGD([torch.zeros(1)], 1)  # the first optimiser imports much more


def start(folder, rank, case):
    pid = os.fork()
    if pid:
        return pid
    os.environ.update(TORCHMEND_EVENTS=str(folder), CASE=str(folder))
    if case["ranks"] > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(case["ranks"]))
    for name, module in sys.modules.items():
        if name.endswith("virtual.steps"):
            module.STEPS = case["steps"]
            module._wait_for_the_end = lambda *_, **__: hold(case)
    output = os.open(str(folder / "output"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    try:
        runpy.run_path(str(folder / "train.py"), run_name="__main__")
    except Exception:
        traceback.print_exc()
        os._exit(1)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)


def hold(case):
    time.sleep(0.3 * (case["ranks"] - 1))  # for the other rank's last collective
    os._exit(0)


statuses = {}
for path in sorted(Path(sys.argv[1]).glob("*/case.json")):
    given = json.loads(path.read_text())
    children = [start(path.parent, rank, given) for rank in range(given["ranks"])]
    statuses[path.parent.name] = max(os.waitpid(pid, 0)[1] for pid in children)
print(json.dumps(statuses))
