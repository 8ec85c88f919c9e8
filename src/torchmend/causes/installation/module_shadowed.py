"""Python found another module of the same name first."""

from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.causes.installation._lookups.share import Share
from torchmend.causes.installation._lookups.verdict import Fault
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python
from torchmend.model.text import Text

SHARE = Share(Fault.SHADOWED)

CAUSE = Cause(
    id="module-shadowed",
    title=Text("a module of the same name hides the one that the code means"),
    why=Text(
        "Python searches the script's folder first, so a file such as `random.py` hides the library; and an "
        "installed package hides a project's folder that has no `__init__.py`"
    ),
    seen=(
        "ImportError: cannot import name 'shuffle' from 'random' (/home/user/project/random.py)",
        "ModuleNotFoundError: No module named 'yaml.loader'; 'yaml' is not a package",
    ),
    fix=(Help(Text("rename the project's file or folder, and change the imports that mean it")),),
    wrong_fix=Text("another release of the package will not help"),
    check=Check(
        Text("to check, list the folders that Python searches, in their order"),
        Python("-c", "import sys; print(sys.path)"),
    ),
    safety=Safety.SAFE,
    traits=Trait.ON_IMPORT,
    look_alikes=("dependency-too-new", "project-module-not-found"),
    sources=("importlib",),
    signs=SHARE.signs(),
    weigh=SHARE.weigh,
    advise=SHARE.advise,
)
