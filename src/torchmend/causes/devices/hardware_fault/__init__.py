"""The GPU, its memory, its link or its power has failed."""

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

FAILED = Sign(
    Role.FAULT,
    r"uncorrectable (?:ecc|nvlink) error",
    r"cudaerror(?:ecc|nvlink)uncorrectable",
    r"fallen off (?:of )?the bus",
    r"gpu is lost",
    r"unable to determine the device handle for gpu",
    r"gpu requires reset",
    r"double bit (?:ecc )?error",
    r"rminitadapter failed",
    r"invalid access of peer gpu memory over nvlink or a hardware error",
    # Xid 13, 31, 43 and 45 are left out: programs cause those.
    r"xid (?:\([\w:.]{1,30}\))?:? (?:48|6[1-4]|74|79|9[245]|119|120|140|154)(?!\d)",
    lasting=True,
)
POWER = Sign(
    Role.COMPLAINT,
    *("reboot", "restart", "shuts", "shut down", "powers", "turns off", "重启", "断电", "关机"),
    line=(
        r"(?:machine|computer|pc|server|system|workstation|box)\b.{0,30}\b(?:reboots|restarts|shuts (?:down"
        r"|off)|powers (?:down|off)|turns off)|(?:自动|突然|直接|就会?)(?:重启|断电|关机)"
    ),
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is POWER:
        lead.message = Text("the machine loses power or overheats under load")
    elif hit.sign is not FAILED:
        lead.add(Clue.FAIR, Text("it strikes at no fixed point"), case.first(hints.AT_RANDOM))


CAUSE = Cause(
    id="hardware-fault",
    title=Text("the GPU or its connection has failed"),
    why=Text(
        "faulty memory, heat, a weak power supply or a bad riser stop a GPU under load, whatever the program"
    ),
    seen=(
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "NVRM: Xid (PCI:0000:3b:00): 79, pid=2210, GPU has fallen off the bus.",
    ),
    fix=(
        Help(
            Text(
                "run on another GPU, and report this one to the administrator; a restart often clears the "
                "state for a while"
            )
        ),
        Help(
            Text(
                "on your own machine, check the power cables and cooling, and lower the limit with "
                "`nvidia-smi --power-limit`"
            )
        ),
    ),
    wrong_fix=Text("a smaller batch may delay it, but the fault is not in the code"),
    check=Check(Text("to check, read the driver's own errors"), "sudo dmesg | grep -i xid"),
    safety=Safety.MACHINE,
    traits=Trait.OF_THE_HOST,
    look_alikes=("driver-unavailable", "gpu-out-of-memory"),
    explains=("driver-unavailable", "gpu-busy", "collective-mismatch"),
    sources=("libcudart", "nvidia-smi", "dmesg"),
    precedence=1,
    signs={
        FAILED: Level.TELLING,
        POWER: Level.LIKELY,
        symptoms.LAUNCH_FAILURE: Level.USUAL,
        symptoms.UNKNOWN_ERROR: Level.USUAL,
        symptoms.ILLEGAL_ACCESS: Level.RARE,
        symptoms.CUDNN_INTERNAL: Level.NONE,
        symptoms.CUDNN_FAILED: Level.NONE,
        symptoms.NCCL_CUDA: Level.RARE,
        symptoms.TIMEOUT: Level.NONE,
    },
    weigh=weigh,
)
