"""The code uses something that came with a later release of a package."""

from torchmend.causes.cause import Cause, Safety, Trait
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Pip
from torchmend.model.text import Text

CAUSE = Cause(
    id="dependency-too-old",
    title=Text("a dependency is too old for the code"),
    why=Text(
        "the code, or a model's files, were made with a later release than the environment has; an old "
        "Python often holds a package back"
    ),
    seen=(),
    fix=(Help(Text("upgrade the package to a release of the project's time")),),
    check=Check(Text("to check, list the packages that this environment really has"), Pip("list")),
    safety=Safety.ENVIRONMENT,
    traits=Trait.ON_IMPORT,
    look_alikes=("dependency-too-new", "removed-torch-api"),
    visible_in="machine",
    sources=("torchmend/knowledge/history/",),
)
