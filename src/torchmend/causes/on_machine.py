"""What the rules about a machine share."""

from torchmend.knowledge.cuda import builds
from torchmend.model.facts import Facts, Gpu, Trust
from torchmend.model.findings import Check, Details, Evidence, Help
from torchmend.model.machine import Driver, Machine
from torchmend.model.remedies import driver_errors, pip_install
from torchmend.model.text import Text

PROBED = Text("probed")
PROBLEMS = {
    "truncated": Text("cut short"),
    "corrupt": Text("corrupt"),
    "unreadable": Text("not readable"),
    "missing": Text("missing"),
}


def file_name(path: str) -> str:
    """A snapshot's paths may be another system's."""
    return path.replace("\\", "/").rpartition("/")[2]


def folder_of(path: str) -> str:
    return path[: -len(file_name(path)) - 1]


def cards_given(machine: Machine) -> bool:
    return machine.facts.firm("gpus", Trust.GIVEN)


def in_scope(machine: Machine) -> bool:
    return not machine.facts.other_backend


def known_cards(machine: Machine) -> dict[int, Gpu]:
    """One GPU for each architecture."""
    return {gpu.arch: gpu for gpu in machine.facts.gpus if gpu.arch and in_scope(machine)}


def card_evidence(facts: Facts, gpu: Gpu) -> Evidence:
    return Evidence(Text("the {gpu} is sm_{arch}", gpu=gpu.name, arch=gpu.arch), facts.where("gpus"))


def torch_evidence(facts: Facts) -> Evidence:
    if facts.torch_cuda:
        text = Text("torch is {torch}, built for CUDA {cuda}", torch=facts.torch, cuda=facts.torch_cuda)
    else:
        text = Text("torch is {torch}, built without CUDA", torch=facts.torch)
    return Evidence(text, facts.where("torch"))


def own_driver(machine: Machine) -> Driver | None:
    """The probed driver, unless the question is about other GPUs or another maker's."""
    return machine.driver if in_scope(machine) and not cards_given(machine) else None


def has_no_gpu(machine: Machine, driver: Driver) -> bool:
    """A machine without a GPU is healthy, and so is a cluster's login node."""
    if driver.state == "absent":
        return not machine.host.pci_cards or machine.host.slurm
    return driver.state in ("not-loaded", "no-cards") and machine.host.slurm


KERNEL_LOG = Check(Text("look for the driver's own errors"), driver_errors("sudo dmesg | grep -E 'NVRM|Xid'"))


def reinstall(machine: Machine, *options: str) -> Help:
    facts = machine.facts
    wheels = [build for build in builds.matching(facts) if build.package == "wheel" == facts.installer]
    if len(wheels) != 1:
        return Help(Text("reinstall torch in the way that it was installed"))
    (build,) = wheels
    return Help(Text("reinstall this build of torch"), pip_install(*options, *build.pip_words("torch")))


def usable_gpus(driver: Driver) -> int:
    return sum(not card.lost and card.mig_instances != 0 for card in driver.cards)


def ready_driver(machine: Machine) -> Driver | None:
    driver = own_driver(machine)
    return driver if driver and driver.state == "ready" else None


def installed(machine: Machine, name: str, version: str) -> Evidence:
    return Evidence(Text("{name} is {version}", name=name, version=version), machine.environment.python)


def gpu_details(gpu: Gpu) -> Details:
    return {"gpu": gpu.name, "arch": gpu.arch} if gpu.arch else {"gpu": gpu.name}
