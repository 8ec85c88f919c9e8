"""The GPU, its memory, its link or its power has failed."""

from collections.abc import Iterator

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.causes.devices import _xids
from torchmend.causes.places import located
from torchmend.knowledge.cuda import xids
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import driver_errors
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
    lasting=True,
)
LINK_OFF = Sign(Role.FAULT, r"p2p is disabled between nvlink connected gpus (?P<one>\d+) and (?P<other>\d+)")
_WEAR = (_xids.WEAR, _xids.SWITCH_WEAR)
_FROM_THE_DRIVER = (_xids.FATAL, _xids.SWITCH_FATAL, _xids.UNCLEAR, *_WEAR)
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
    elif hit.sign in _FROM_THE_DRIVER:
        _xids.describe(case, hit, lead)
        lead.harmless = hit.sign in _WEAR
    elif hit.sign is LINK_OFF:
        pair = located(lead, hit, Text("GPUs {one} and {other}", **hit.values))
        lead.message = Text("the NVLink between {pair} cannot be used", pair=pair)
    elif hit.sign is FAILED:
        if logged := case.first(_xids.FATAL, _xids.SWITCH_FATAL):  # it says which GPU, and why
            _xids.describe(case, logged, lead)
            lead.cite(Text("the driver logged it"), logged)
        elif address := _xids.address_of(hit):
            gpu = located(lead, hit, Text("GPU {address}", address=address), address)
            lead.message = Text("{gpu} or its connection has failed", gpu=gpu)
        elif hit.host:
            lead.message = Text("{gpu} or its connection has failed", gpu=located(lead, hit, Text("a GPU")))
    else:
        lead.add(Clue.FAIR, Text("it strikes at no fixed point"), case.first(hints.AT_RANDOM))


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    sign, xid = lead.hit and lead.hit.sign, lead.details.get("xid")
    if lead.harmless:
        yield Help(
            Text("the job can go on; tell the administrator, who can reset or test the device between jobs")
        )
    elif sign in (LINK_OFF, _xids.SWITCH_FATAL) or xid in xids.OF_NVLINK:
        yield Help(
            Text("run on another node; the administrator must reset this one's GPUs and NVSwitches together")
        )
        yield Check(Text("to see which links are down, list them on that node"), "nvidia-smi nvlink --status")
    elif xid == xids.CONTAINED:
        yield Help(
            Text("start the job again; other programs were not affected, and the GPU can be reset later")
        )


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
    check=Check(Text("to check, read the driver's own errors"), driver_errors("sudo dmesg | grep -i xid")),
    safety=Safety.MACHINE,
    traits=Trait.OF_THE_HOST,
    look_alikes=("driver-unavailable", "gpu-out-of-memory", "kernel-fault"),
    explains=("driver-unavailable", "gpu-busy", "collective-mismatch", "nccl-nvlink"),
    sources=("libcudart", "nvidia-smi", "dmesg"),
    precedence=1,
    signs={
        FAILED: Level.TELLING,
        _xids.FATAL: Level.TELLING,
        _xids.SWITCH_FATAL: Level.TELLING,
        **dict.fromkeys(_WEAR, Level.LIKELY),
        _xids.UNCLEAR: Level.USUAL,
        LINK_OFF: Level.LIKELY,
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
    advise=advise,
)
