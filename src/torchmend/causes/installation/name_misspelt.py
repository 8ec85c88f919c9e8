"""The code uses a name that the library never had."""

from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.causes.installation._lookups.share import Share
from torchmend.causes.installation._lookups.verdict import Fault
from torchmend.model.findings import Check, Help
from torchmend.model.text import Text

SHARE = Share(Fault.MISSPELT)

CAUSE = Cause(
    id="name-misspelt",
    title=Text("the code uses a name that the library never had"),
    why=Text(
        "a slip of the keyboard, or a name from another library, gives the same message as a name that was "
        "removed"
    ),
    seen=("AttributeError: module 'numpy' has no attribute 'linspce'",),
    fix=(Help(Text("correct the name")),),
    check=Check(Text("to check, look the name up in the library's documentation")),
    safety=Safety.RESULTS,
    traits=Trait.ON_IMPORT,
    look_alikes=("dependency-too-new", "dependency-too-old"),
    sources=("torchmend/knowledge/history/",),
    signs=SHARE.signs(),
    weigh=SHARE.weigh,
    advise=SHARE.advise,
)
