"""The code uses something that came with a later release of a package."""

from torchmend.causes import install
from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.causes.installation._lookups.share import Share
from torchmend.causes.installation._lookups.verdict import STATED, Fault
from torchmend.model.findings import Help
from torchmend.model.text import Text

SHARE = Share(Fault.TOO_OLD)

CAUSE = Cause(
    id="dependency-too-old",
    title=Text("a dependency is too old for the code"),
    why=Text(
        "the code, or a model's files, were made with a later release than the environment has; an old "
        "Python often holds a package back"
    ),
    seen=("ImportError: cannot import name 'einsum' from 'einops'",),
    fix=(Help(Text("upgrade the package to a release of the project's time")),),
    check=install.SHOW_PACKAGES,
    safety=Safety.ENVIRONMENT,
    traits=Trait.ON_IMPORT,
    look_alikes=("dependency-too-new", "removed-torch-api"),
    visible_in="machine",
    sources=("torchmend/knowledge/history/",),
    signs=SHARE.signs(STATED),
    weigh=SHARE.weigh,
    advise=SHARE.advise,
)
