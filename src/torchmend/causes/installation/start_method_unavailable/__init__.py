"""The program asks for `fork` on a system that has none."""

from torchmend.causes.cause import Cause, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_SUCH_METHOD = Sign(
    Role.FAULT,
    r"cannot find context for fork",
    r"should specify a valid start method in \[spawn\], but got multiprocessing_context=fork",
)

CAUSE = Cause(
    id="start-method-unavailable",
    title=Text("the program asks for a way to start processes that this system lacks"),
    why=Text(
        "Windows starts processes only by `spawn`, and code that was written on Linux often asks for `fork` "
        "by name"
    ),
    seen=("ValueError: cannot find context for 'fork'",),
    fix=(Help(Text('ask for `spawn`, and start the program under `if __name__ == "__main__":`')),),
    check=Check(
        Text("to check, list the ways that this Python has"),
        Python("-c", "import multiprocessing; print(multiprocessing.get_all_start_methods())"),
    ),
    safety=Safety.RESULTS,
    look_alikes=("cuda-in-forked-worker",),
    visible_in="source",
    sources=("multiprocessing/context.py", "torch/utils/data/dataloader.py"),
    signs={NO_SUCH_METHOD: Level.SURE},
)
