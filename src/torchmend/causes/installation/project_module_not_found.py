"""A module of the project itself is not on the import path."""

from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.causes.installation._lookups.share import Share
from torchmend.causes.installation._lookups.verdict import RELATIVE, Fault
from torchmend.model.findings import Check, Help
from torchmend.model.text import Text

SHARE = Share(Fault.OWN)

CAUSE = Cause(
    id="project-module-not-found",
    title=Text("a module of the project is not on the import path"),
    why=Text(
        "Python searches the script's own folder and not the working folder, so a script in `tools/` does "
        "not find the packages beside that folder"
    ),
    seen=(
        "ModuleNotFoundError: No module named 'utils'",
        "ImportError: attempted relative import with no known parent package",
    ),
    fix=(Help(Text("start from the project's top folder, and put that folder on the import path")),),
    wrong_fix=Text("a package of the same name on PyPI is most likely someone else's"),
    check=Check(Text("to check, look for a file or folder of that name in the project")),
    safety=Safety.SAFE,
    traits=Trait.ON_IMPORT,
    look_alikes=("package-missing", "module-shadowed", "extension-not-built"),
    visible_in="source",
    sources=("importlib",),
    signs=SHARE.signs(RELATIVE),
    weigh=SHARE.weigh,
    advise=SHARE.advise,
)
