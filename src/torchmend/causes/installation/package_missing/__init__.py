"""A package that the code imports is not installed."""

from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.causes.installation._lookups.share import Share
from torchmend.causes.installation._lookups.verdict import STATED, Fault
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python
from torchmend.model.text import Text

SHARE = Share(Fault.MISSING)

CAUSE = Cause(
    id="package-missing",
    title=Text("a package that the code imports is not installed"),
    why=Text(
        "the project's requirements leave it out, or the command ran in another environment than the one "
        "that has it"
    ),
    seen=("ModuleNotFoundError: No module named 'cv2'",),
    fix=(Help(Text("activate the right environment, or install the project's requirements")),),
    check=Check(
        Text("to check, see which Python runs; it must be the one that the packages are installed for"),
        Python("-c", "import sys; print(sys.executable)"),
    ),
    safety=Safety.ENVIRONMENT,
    traits=Trait.ON_IMPORT,
    look_alikes=("extension-not-built", "dependency-too-new"),
    visible_in="machine",
    sources=("importlib",),
    signs=SHARE.signs(STATED),
    weigh=SHARE.weigh,
    advise=SHARE.advise,
)
