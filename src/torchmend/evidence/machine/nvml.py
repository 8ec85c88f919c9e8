"""GPUs and driver through NVML, asked in a child process."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from torchmend.evidence.machine.child import Answer, Child, last_line
from torchmend.evidence.machine.reading import LOST, Identified, Reading, gpu_of
from torchmend.model.machine import Card, DriverState

SOURCE = "NVML"
# Values of nvmlReturn_t and nvmlComputeMode_t.
_STATES: dict[int, DriverState] = {4: "denied", 9: "not-loaded", 12: "absent", 17: "denied", 18: "mismatch"}
_MODES: dict[int | None, Literal["default", "exclusive", "prohibited"]] = {
    0: "default",
    1: "exclusive",
    2: "prohibited",
    3: "exclusive",
}


def script_command(name: str) -> list[str]:
    """Runs a script of this folder with pynvml, and nothing else, on its path."""
    spec = find_spec("pynvml")
    folder = Path(spec.origin).parent if spec and spec.origin else Path(__file__).parent
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name)), str(folder)]


def start(seconds: float) -> Child:
    return Child(script_command("nvml_child.py"), seconds)


def read(answer: Answer) -> Reading:
    if answer.status is None:
        return Reading("hung", SOURCE)
    try:
        said = json.loads(answer.out.strip().rpartition("\n")[2])  # the library prints its own warnings
    except ValueError:
        return Reading("failed", SOURCE, last_line(answer.err) or f"exit status {answer.status}")
    if "error" in said:
        return Reading(_STATES.get(said["error"], "failed"), SOURCE, said["message"])
    cuda = f"{said['cuda'] // 1000}.{said['cuda'] % 1000 // 10}" if said["cuda"] else None
    cards = tuple(LOST if card.get("lost") else _card(card) for card in said["cards"])
    return Reading("ready" if cards else "no-cards", SOURCE, "", said["driver"], cuda, cards)


def _card(said: dict[str, Any]) -> Identified:
    card = Card(
        gpu_of(said["name"], said["capability"]),
        said["memory_mib"],
        None if said["mig"] is None else len(said["mig"]),
        _MODES.get(said["compute_mode"]),
        said["processes"],
        said["ecc_errors"],
    )
    return Identified(card, said["uuid"] or "", tuple(said["mig"] or ()), tuple(said["mig_mib"]))
