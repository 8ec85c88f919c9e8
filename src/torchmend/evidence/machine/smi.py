"""GPUs and driver through nvidia-smi, for machines where NVML does not answer."""

import os
import re
import time

from torchmend.evidence.machine.child import Answer, Child
from torchmend.evidence.machine.files import which
from torchmend.evidence.machine.reading import LOST, Identified, Reading, gpu_of
from torchmend.knowledge.cuda import card_memory
from torchmend.model.machine import Card, DriverState

SOURCE = "nvidia-smi"
# Newest first: an older nvidia-smi rejects a whole query for one field that it does not know.
_FIELDS = ("index", "uuid", "name", "driver_version", "memory.total", "compute_mode")
_QUERIES = ((*_FIELDS, "mig.mode.current", "compute_cap"), (*_FIELDS, "mig.mode.current"), _FIELDS)
_STATES: dict[str, DriverState] = {
    "version mismatch": "mismatch",
    "communicate with the nvidia driver": "not-loaded",
    "driver not loaded": "not-loaded",
    "no devices were found": "no-cards",
    "insufficient permissions": "denied",
    "blocked by the operating system": "denied",
    "find libnvidia-ml": "absent",
}


def _program() -> str | None:
    program_files = os.environ.get("PROGRAMFILES")
    elsewhere = rf"{program_files}\NVIDIA Corporation\NVSMI" if program_files else "/usr/lib/wsl/lib"
    return which("nvidia-smi", elsewhere)


def ask(seconds: float) -> Reading | None:
    """Returns None if there is no nvidia-smi. All its runs together take `seconds` at most."""
    program = _program()
    if program is None:
        return None
    deadline = time.monotonic() + seconds

    def run(*options: str) -> Answer:
        return Child([program, *options], deadline - time.monotonic()).answer()

    for fields in _QUERIES:
        answer = run(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
        said = answer.out + answer.err
        if "not a valid field" not in said:
            break
    if answer.status is None:
        return Reading("hung", SOURCE)
    lines = [[cell.strip() for cell in line.split(",")] for line in answer.out.splitlines()]
    rows = [dict(zip(fields, line, strict=True)) for line in lines if len(line) == len(fields)]
    rows = [row for row in rows if row["index"].isdecimal()]
    lost = said.count("Unable to determine the device handle")
    if not rows and not lost:
        state: DriverState = next(
            (state for words, state in _STATES.items() if words in said.lower()), "failed"
        )
        return Reading(state, SOURCE, " ".join(said.split())[:300] or f"exit status {answer.status}")
    listing = run("-L").out if any(row.get("mig.mode.current") == "Enabled" for row in rows) else ""
    cards = [_card(row, listing) for row in rows]
    taken = {int(row["index"]) for row in rows}
    for index in [index for index in range(len(rows) + lost) if index not in taken][:lost]:
        cards.insert(index, LOST)
    version = next((row["driver_version"] for row in rows if row["driver_version"][:1].isdecimal()), None)
    return Reading("ready", SOURCE, "", version, None, tuple(cards))


def _card(row: dict[str, str], listing: str) -> Identified:
    """`listing` is the output of `-L`, where MIG instances follow their GPU, indented."""
    below = re.search(rf"{re.escape(row['uuid'])}.*((?:\n[ \t]+.*)*)", listing)
    found = re.findall(r"(?:MIG (\S+).*)?UUID: (MIG-[^)\s]+)", below[1]) if below else []
    instances = tuple(uuid for _, uuid in found)
    sizes = (card_memory.slice_named(f"{row['name']} {profile}") for profile, _ in found)
    memory = re.match(r"\d+", row["memory.total"])
    card = Card(
        gpu_of(row["name"], row.get("compute_cap")),
        int(memory[0]) if memory else None,
        len(instances) if below and row.get("mig.mode.current") == "Enabled" else None,
        lost="GPU is lost" in " ".join(row.values()),
    )
    mode = row["compute_mode"].lower()
    for known in ("default", "exclusive", "prohibited"):
        if mode.startswith(known):
            card = card._replace(compute_mode=known)
    return Identified(card, row["uuid"], instances, tuple(one and one.seen >> 20 for one in sizes))
