"""The topics by which a machine is judged."""

from __future__ import annotations

from dataclasses import replace

from torchmend.causes.machine import cards, companions, extension_fit, kernels, toolchain, torch_files, trials
from torchmend.causes.topics import Heard, Topic, judge_topics
from torchmend.model.findings import Report
from torchmend.model.machine import Machine
from torchmend.model.text import Text

# In the order in which their faults should be mended: a new torch means new extensions too.
_TOPICS: tuple[Topic[Machine], ...] = (
    Topic("python", "Python", torch_files.python_seen),
    Topic("gpus", Text("GPUs"), cards.cards_seen, [cards.card_findings]),
    Topic("driver", Text("driver"), cards.driver_seen, [cards.driver_findings, kernels.old_driver_findings]),
    Topic("torch", "torch", torch_files.torch_seen, [kernels.cpu_torch_findings]),
    Topic("kernels", Text("torch's kernels"), torch_files.kernels_seen, [kernels.kernel_findings]),
    Topic("files", Text("torch's files"), torch_files.files_seen, [torch_files.file_findings]),
    Topic("libraries", Text("NVIDIA libraries"), torch_files.libraries_seen, [torch_files.library_findings]),
    Topic("packages", Text("packages"), companions.packages_seen, [companions.package_findings]),
    Topic(
        "extensions", Text("extensions"), extension_fit.extensions_seen, [extension_fit.extension_findings]
    ),
    Topic("toolchain", Text("compilers"), toolchain.toolchain_seen, [toolchain.toolchain_findings]),
    Topic("shm", "/dev/shm", cards.shm_seen, [cards.shm_findings]),
    Topic("deep", Text("trial run"), trials.trials_seen),
)


def judge(machine: Machine, *, strict: bool = False, heard: Heard = lambda finding: finding) -> Report:
    findings, rows, notes = judge_topics(_TOPICS, heard, strict, machine)
    if any(trial.outcome != "passed" for trial in machine.trials):
        rows = tuple(replace(row, status="error") if row.topic == "deep" else row for row in rows)
    if machine.torch is None:
        notes += (
            Text(
                "`{python}` has no torch, so most of the checks had nothing to judge",
                python=machine.environment.python,
            ),
        )
    return Report(facts=machine.facts, findings=findings, notes=notes, checked=rows)
