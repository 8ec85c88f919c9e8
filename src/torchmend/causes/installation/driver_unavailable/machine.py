"""The driver, as the probe found it."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.driver_unavailable import CAUSE
from torchmend.causes.on_machine import KERNEL_LOG, PROBED, has_no_gpu, own_driver, ready_driver, usable_gpus
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.machine import Driver, Machine
from torchmend.model.text import Text

_PASS_CARDS = Help(Text("start the container with `--gpus all` (Docker) or `--nv` (Apptainer)"))
TROUBLE = {
    "hung": Text("the driver does not answer"),
    "mismatch": Text("the driver's libraries and its kernel module are of different versions"),
    "not-loaded": Text("the driver is installed, but not loaded"),
    "denied": Text("this account or container is not allowed to use the driver"),
    "no-cards": Text("the driver finds no GPU"),
    "absent": Text("this machine has an NVIDIA GPU, but no driver is in reach"),
    "failed": Text("the driver could not be asked about the GPUs"),
}


@rule("driver")
def trouble(machine: Machine, case: Case) -> Iterator[Finding]:
    driver, host = own_driver(machine), machine.host
    if driver is None or driver.state == "ready" or has_no_gpu(machine, driver):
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
        evidence.append(Evidence(Text("NVIDIA GPUs on the PCI bus: {count}", count=host.pci_cards), PROBED))
    needed = machine.facts.torch_backend != "cpu" and driver.state != "failed"
    yield CAUSE.finding(
        TROUBLE[driver.state],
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
                "if the machine is only slow to wake its GPUs, set `TORCHMEND_DRIVER_TIMEOUT` to more "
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
        yield KERNEL_LOG


@rule("gpus")
def no_instance(machine: Machine, case: Case) -> Iterator[Finding]:
    driver = ready_driver(machine)
    if driver and not usable_gpus(driver) and any(card.mig_instances == 0 for card in driver.cards):
        off = Help(
            Text("have an administrator create an instance, or turn MIG off"), "sudo nvidia-smi -mig 0"
        )
        yield CAUSE.finding(Text("MIG is on, and no instance has been created"), help=[off])
