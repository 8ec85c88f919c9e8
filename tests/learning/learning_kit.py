"""Runs the scripts of faults.toml and correct.toml in real processes, rehearsed or watched as by `run`."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.version import Version
from rehearsal_kit import QUIET, settings_file

from torchmend.causes.guard import Guard
from torchmend.diagnosis.job import learning
from torchmend.launch.events import EventReader
from torchmend.launch.process import environment

HERE = Path(__file__).parent
PREAMBLE = """\
import copy, os, random, torch
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler

DEVICE, RANK = "cuda" if torch.cuda.is_available() else "cpu", int(os.environ.get("RANK", 0))
if "RANK" in os.environ:
    if DEVICE == "cuda":
        torch.cuda.set_device(RANK)
    torch.distributed.init_process_group("gloo", "file://" + os.environ["CASE"] + "/store", rank=RANK, world_size=2)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1))
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.body(x))


def wrapped(model, **options):
    return DistributedDataParallel(model, [RANK] if DEVICE == "cuda" else None, **options)


def train(given=None, after_step=lambda: None):
    for x, y in batches if given is None else given:
        optimizer.zero_grad()
        F.cross_entropy(model(x.to(DEVICE)), y.to(DEVICE)).backward()
        optimizer.step()
        after_step()


torch.manual_seed(0)
data = TensorDataset(torch.rand(96, 8), torch.randint(3, (96,)))
batches = [(torch.rand(16, 8).to(DEVICE), torch.randint(3, (16,)).to(DEVICE)) for _ in range(24)]
model = Net().to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
"""
# It shows any change to a weight, a buffer or the random numbers.
POSTAMBLE = """
tensors = [getattr(one, "_local_tensor", one) for one in model.state_dict().values()]
with open(os.environ["CASE"] + "/result-" + str(RANK), "w") as file:
    print([one.cpu().double().tolist() for one in tensors], torch.rand(2).tolist(), file=file)
"""


class Case(msgspec.Struct, forbid_unknown_fields=True):
    script: str
    finds: list[str] = []
    says: str = ""
    ranks: int = 1
    steps: int = 3  # of its rehearsal
    torch: str = "1.4"  # the oldest that it is for
    needs: str = "torch"  # a module without which it is left out

    def text(self, faulty):
        lines = (
            one for one in self.script.splitlines() if not re.search("# good" if faulty else "# bad", one)
        )
        return PREAMBLE + "\n".join(lines) + "\n" + POSTAMBLE

    @property
    def line(self):
        """None where the finding lies in the preamble."""
        lines = enumerate(self.text(True).splitlines(), 1)
        return next((number for number, line in lines if re.search(r"# (bad )?here$", line)), None)


FAULTS, CORRECT = (
    msgspec.toml.decode((HERE / name).read_bytes(), type=dict[str, Case])
    for name in ("faults.toml", "correct.toml")
)


class Outcome(NamedTuple):
    status: int
    findings: tuple
    troubles: list  # the watch's own failures
    output: str
    results: list  # of each rank that came to its end


def _environment(folder, mode):
    if mode == "rehearsed":
        return environment(folder, ["virtual"], early=["virtual"], TORCHMEND_REHEARSAL=settings_file(folder))
    return (
        environment(folder, ["learning"], TORCHMEND_WATCH_STEPS="20")
        if mode == "watched"
        else dict(os.environ)
    )


def outcomes(folder, mode, python):
    """By the case's name and whether it is the faulty script. `mode` is rehearsed, watched or plain."""
    asked = [python, "-c", "import torch; print(torch.__version__)"]
    release = Version(subprocess.check_output(asked, text=True))
    wanted = [(name, faulty, case) for name, case in FAULTS.items() for faulty in (True, False)]
    wanted += [(name, False, case) for name, case in CORRECT.items()]
    places, modules = {}, {case.needs for *_, case in wanted}
    finding = f"import importlib.util as u; print(*filter(u.find_spec, {modules!r}))"
    present = subprocess.check_output([python, "-c", finding], text=True).split()
    for name, faulty, case in wanted:
        if Version(case.torch) > release or case.needs not in present:
            continue
        place = places[name, faulty] = folder / f"{name}-{faulty}"
        place.mkdir()
        (place / "train.py").write_text(case.text(faulty))
        (place / "case.json").write_text(json.dumps({"ranks": case.ranks, "steps": case.steps}))
    env = _environment(folder, mode) | QUIET | {"GLOO_SOCKET_IFNAME": "lo"}
    env.pop("CUDA_VISIBLE_DEVICES", None)
    done = subprocess.run(
        [python, HERE / "forker.py", folder], env=env, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr
    statuses, start, found = json.loads(done.stdout), EventReader(folder).new(), {}
    for key, place in places.items():
        events = [*start, *EventReader(place).new()]
        found[key] = Outcome(
            statuses[place.name],
            learning.findings(events, str(place), Guard(strict=True)),
            [(one.values, one.frames[-1:]) for one in events if one.kind.endswith("-failed")],
            (place / "output").read_text(),
            [path.read_text() for path in sorted(place.glob("result-*"))],
        )
    return found


def faults_in(found):
    """What is wrong with these outcomes, by case."""
    wrong = {}
    for (name, faulty), outcome in found.items():
        case = FAULTS[name] if faulty else Case("")
        seen = [f"{one.severity} {one.cause}" for one in outcome.findings]
        if outcome.status or outcome.troubles:
            wrong[name, faulty] = outcome.troubles or outcome.output[-1500:]
        elif seen != case.finds:
            wrong[name, faulty] = [(one.severity, one.cause, one.message) for one in outcome.findings]
        elif faulty:
            first = outcome.findings[0]
            said = " ".join([first.message, *(one.text for one in (*first.evidence, *first.help))])
            if not re.search(case.says, said) or case.line not in (None, first.location.line):
                wrong[name, faulty] = first.location.line, case.line, said
    return wrong
