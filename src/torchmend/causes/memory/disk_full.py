"""A checkpoint or a cache cannot be written."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import PerSystem
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_SPACE = Sign(
    Role.FAULT,
    r"no space left on device",
    r"disk quota exceeded",
    r"not enough space on the disk",
    r"not enough disk space",
    r"设备上没有空间",
    r"磁盘空间不足",
    r"超出磁盘限额",
    unless=r"inotify",
)
WRITE_FAILED = Sign(
    Role.FAULT,
    r"write\(\): fd \d+ failed with",
    r"pytorchstreamwriter failed writing file",
    r"inline_container\.cc:\d+\] \. unexpected pos",
    r"basic_ios::clear: iostream error",
)
IN_SHARED_MEMORY = r"semlock|shared_memory|_share_|multiprocessing/(?:heap|synchronize)"


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NO_SPACE and case.under(hit, IN_SHARED_MEMORY, 2):
        lead.doubt(Level.NONE)


CAUSE = Cause(
    id="disk-full",
    title=Text("the disk, or your quota on it, is full"),
    why=Text(
        "checkpoints pile up, and caches and temporary files go to the home folder and `/tmp`, which are "
        "often small"
    ),
    seen=(
        "RuntimeError: [enforce fail at inline_container.cc:595] . PytorchStreamWriter failed writing file "
        "data/12: file write failed",
        "OSError: [Errno 28] No space left on device",
    ),
    fix=(
        Help(
            Text(
                "free some space, keep fewer checkpoints, or point the output folder, `TMPDIR` and "
                "`TORCH_HOME` at a larger disk"
            )
        ),
    ),
    wrong_fix=Text("the file that was being written is cut short, so do not resume from it"),
    check=Check(
        Text("to check, see the free space"),
        PerSystem("df -h . ~ /tmp", "powershell Get-PSDrive -PSProvider FileSystem"),
    ),
    safety=Safety.SAFE,
    look_alikes=("shared-memory-too-small",),
    sources=("caffe2/serialize/inline_container.cc",),
    signs={NO_SPACE: Level.TELLING, WRITE_FAILED: Level.TELLING},
    weigh=weigh,
)
