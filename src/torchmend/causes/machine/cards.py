"""The driver, the cards, CUDA_VISIBLE_DEVICES and shared memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torchmend.causes.machine.common import PROBED, Seen, cards_given, finding, in_scope, joined
from torchmend.model.facts import Trust
from torchmend.model.findings import Check, Evidence, Finding, Help
from torchmend.model.machine import Driver, Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text, spans

_SMALL_SHM = 256 << 20  # four times Docker's default, and less than a few prefetched batches of images
_KERNEL_LOG = Check(Text("look for the driver's own errors"), "sudo dmesg | grep -E 'NVRM|Xid'")
_PASS_CARDS = Help(Text("start the container with `--gpus all` (Docker) or `--nv` (Apptainer)"))
_TROUBLE = {
    "hung": Text("the driver does not answer"),
    "mismatch": Text("the driver's libraries and its kernel module are of different versions"),
    "not-loaded": Text("the driver is installed, but not loaded"),
    "denied": Text("this account or container is not allowed to use the driver"),
    "no-cards": Text("the driver finds no card"),
    "absent": Text("this machine has an NVIDIA card, but no driver is in reach"),
    "failed": Text("the driver could not be asked about the cards"),
}


def _own_driver(machine: Machine) -> Driver | None:
    """The probed driver, unless the question is about other cards or another maker's."""
    return machine.driver if in_scope(machine) and not cards_given(machine) else None


def _has_no_gpu(machine: Machine, driver: Driver) -> bool:
    """A machine without a card is healthy, and so is a cluster's login node."""
    if driver.state == "absent":
        return not machine.host.pci_cards or machine.host.slurm
    return driver.state in ("not-loaded", "no-cards") and machine.host.slurm


def driver_findings(machine: Machine) -> Iterator[Finding]:
    driver, host = _own_driver(machine), machine.host
    if driver is None or driver.state == "ready" or _has_no_gpu(machine, driver):
        return
    evidence = []
    if driver.state == "hung":
        waited = Text(
            "{source} gave no answer in {seconds} s", source=driver.source, seconds=f"{driver.waited or 0:g}"
        )
        evidence.append(Evidence(waited, PROBED))
    elif driver.message:
        evidence.append(Evidence(Text("`{words}`", words=driver.message), driver.source))
    if host.pci_cards is not None and not host.wsl and driver.state in ("absent", "not-loaded", "no-cards"):
        evidence.append(Evidence(Text("NVIDIA cards on the PCI bus: {count}", count=host.pci_cards), PROBED))
    needed = machine.facts.torch_backend != "cpu" and driver.state != "failed"
    yield finding(
        "driver-unavailable",
        _TROUBLE[driver.state],
        *evidence,
        severity="error" if needed else "warning",
        confidence="confirmed" if driver.state in ("mismatch", "not-loaded") else "likely",
        help=_driver_help(machine, driver),
    )


def _driver_help(machine: Machine, driver: Driver) -> Iterator[Help]:
    host = machine.host
    if driver.state == "hung":
        yield Help(
            Text(
                "if the machine is only slow to wake its cards, set `TORCHMEND_DRIVER_TIMEOUT` to more "
                "seconds; otherwise it needs a reboot"
            )
        )
    elif host.wsl:
        yield Help(
            Text(
                "under WSL, install the driver on Windows only, remove any inside Linux, and run `wsl "
                "--shutdown`"
            )
        )
    elif driver.state == "mismatch":
        yield Help(Text("reboot: the driver was updated while its old module was loaded"))
    elif host.container:
        yield _PASS_CARDS
    elif driver.state == "denied":
        yield Help(
            Text("see which group owns the devices, and have this account added to it"), "ls -l /dev/nvidia*"
        )
    else:
        yield Help(Text("install the NVIDIA driver, or reinstall it after a kernel update, then reboot"))
    if machine.facts.system == "linux" and not host.wsl and driver.state != "absent":
        yield _KERNEL_LOG


def driver_seen(machine: Machine) -> Seen:
    facts, driver = machine.facts, machine.driver
    if facts.driver and facts.driver_cuda and not facts.firm("driver", Trust.GIVEN):
        return Seen(Text("{driver}, for CUDA up to {cuda}", driver=facts.driver, cuda=facts.driver_cuda))
    if facts.driver:
        return Seen(facts.driver)
    if driver is None or _has_no_gpu(machine, driver):
        return Seen(Text("none found; `--driver` names one"), False)
    return Seen(_TROUBLE.get(driver.state, Text("unknown")), False)


def card_findings(machine: Machine) -> Iterator[Finding]:
    driver = _own_driver(machine)
    if driver is None or driver.state != "ready":
        return
    yield from _visibility(machine, driver)
    if lost := [index for index, card in enumerate(driver.cards) if card.lost]:
        message = Text("the driver has lost contact with GPU {index}", index=spans(lost))
        restart = Help(
            Text("switch the machine off and on; if it recurs, check the card's power, cooling and seating")
        )
        yield finding("hardware-fault", message, confidence="likely", help=[restart, _KERNEL_LOG])
    for index in dict.fromkeys(driver.selection.cards):
        card = driver.cards[index]
        if card.ecc_errors:
            message = Text(
                "GPU {index} has had memory errors that ECC could not correct: {count}",
                index=index,
                count=card.ecc_errors,
            )
            counters = Check(
                Text("read the counters; a reset retires the bad memory"), f"nvidia-smi -q -d ECC -i {index}"
            )
            yield finding("hardware-fault", message, severity="warning", confidence="likely", help=[counters])
        if card.compute_mode == "prohibited":
            message = Text("GPU {index} is in the compute mode that admits no process", index=index)
        elif card.compute_mode == "exclusive" and card.processes:
            message = Text("GPU {index} admits one process only, and has one", index=index)
        else:
            continue
        mode = Help(
            Text("use another card, or have an administrator change the mode"),
            f"sudo nvidia-smi -i {index} -c DEFAULT",
        )
        yield finding("gpu-busy", message, confidence="likely", help=[mode])


def _visibility(machine: Machine, driver: Driver) -> Iterator[Finding]:
    selection, value = driver.selection, machine.facts.visible_devices
    usable = [card for card in driver.cards if not card.lost and card.mig_instances != 0]
    if not usable and any(card.mig_instances == 0 for card in driver.cards):
        off = Help(
            Text("have an administrator create an instance, or turn MIG off"), "sudo nvidia-smi -mig 0"
        )
        yield finding("driver-unavailable", Text("MIG is on, and no instance has been created"), help=[off])
        return
    # Ending the list with -1 is the usual way to hide cards on purpose.
    on_purpose = selection.stopped_at in ("", "-1")
    if selection.repeated:
        message = Text("CUDA_VISIBLE_DEVICES names a card twice, which hides them all")
    elif selection.stopped_at is None or (on_purpose and selection.cards):
        return
    elif on_purpose:
        message = Text("CUDA_VISIBLE_DEVICES hides every card")
    else:
        message = Text(
            "CUDA_VISIBLE_DEVICES names `{entry}`, which is not a card of this machine",
            entry=selection.stopped_at,
        )
    numbers = ",".join(str(number) for number in range(len(usable)))
    yield finding(
        "device-index-out-of-range",
        message,
        Evidence(Text("its value is `{value}`", value=value or '""'), "CUDA_VISIBLE_DEVICES"),
        Evidence(
            Text(
                "usable cards: {count}; left visible: {visible}",
                count=len(usable),
                visible=len(selection.cards),
            ),
            driver.source,
        ),
        severity="warning" if on_purpose or selection.cards else "error",
        help=[
            Help(
                Text("name cards that exist, counting from 0"),
                Setting({"CUDA_VISIBLE_DEVICES": numbers}),
            )
        ],
    )


def cards_seen(machine: Machine) -> Seen:
    facts, driver = machine.facts, _own_driver(machine)
    if not in_scope(machine):
        return Seen(Text("not judged: torchmend knows NVIDIA's cards only"), False)
    parts: list[str] = []
    for gpu, count in Counter(facts.gpus).items():
        name = gpu.name if count == 1 else f"{count} x {gpu.name}"
        if gpu.arch is None:
            parts.append(Text("{gpu} (capability unknown)", gpu=name))
        else:
            parts.append(name if gpu.name == f"sm_{gpu.arch}" else f"{name} (sm_{gpu.arch})")
    if driver and driver.cards and facts.visible_devices is not None:
        parts.append(
            Text(
                "CUDA_VISIBLE_DEVICES leaves {visible} of {count}",
                visible=len(set(driver.selection.cards)),
                count=len(driver.cards),
            )
        )
    if driver and not driver.selection.certain:
        parts.append(
            Text(
                "CUDA may number cards of different models in another order, unless "
                "`CUDA_DEVICE_ORDER=PCI_BUS_ID`"
            )
        )
    if driver and any(driver.cards[index].mig_instances for index in driver.selection.cards):
        parts.append(Text("divided by MIG"))
    if parts:
        return Seen(joined(parts), bool(facts.gpus) and all(gpu.arch for gpu in facts.gpus))
    if driver and not _has_no_gpu(machine, driver):
        return Seen(Text("unknown; `--gpu` names one"), False)
    if machine.host.slurm:
        return Seen(Text("no GPU outside a Slurm job; run this with `srun`, or name one with `--gpu`"), False)
    return Seen(Text("no NVIDIA GPU found; `--gpu` names one"), False)


def _size(count: int) -> str:
    return f"{count / (1 << 30):.0f} GiB" if count >= 2 << 30 else f"{count >> 20} MiB"


def shm_findings(machine: Machine) -> Iterator[Finding]:
    host = machine.host
    if host.shm_bytes is None or host.shm_bytes >= _SMALL_SHM:
        return
    if host.container == "kubernetes":
        enlarge = Help(Text("mount an `emptyDir` with `medium: Memory` at /dev/shm"))
    elif host.container in ("docker", "podman"):
        enlarge = Help(Text("start the container with `--shm-size=8g` or `--ipc=host`"))
    else:
        enlarge = Help(Text("enlarge it"), "sudo mount -o remount,size=8G /dev/shm")
    yield finding(
        "shared-memory-too-small",
        Text(
            "/dev/shm holds only {size}, and DataLoader workers and NCCL pass their data through it",
            size=_size(host.shm_bytes),
        ),
        severity="warning",
        confidence="likely",
        help=[enlarge],
    )


def shm_seen(machine: Machine) -> Seen | None:
    return Seen(_size(machine.host.shm_bytes)) if machine.host.shm_bytes else None
