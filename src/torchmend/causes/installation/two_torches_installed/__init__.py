"""An environment holds, or can see, more than one torch. Only `check` finds this."""

from torchmend.causes.cause import Cause, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python
from torchmend.model.text import Text

CAUSE = Cause(
    id="two-torches-installed",
    title=Text("two torches are installed"),
    why=Text(
        "pip and conda each leave the other's files in place, and PYTHONPATH and the user's site folder come "
        "before the environment, so Python imports another torch than the last one installed, or a mixture"
    ),
    seen=(),
    fix=(Help(Text("remove every copy with both pip and conda, then install one")),),
    check=Check(
        Text("to check, see which torch Python imports"),
        Python("-c", "import torch; print(torch.__version__, torch.__file__)"),
    ),
    safety=Safety.ENVIRONMENT,
    look_alikes=("installed-package-edited", "extension-abi-mismatch"),
    visible_in="machine",
    sources=("RECORD", "sys.path"),
)
