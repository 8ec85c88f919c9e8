"""What the runtime saw when pandas warned."""

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning.assignment_lost import CAUSE
from torchmend.model.text import Text


def noticed(values: Values) -> Said:
    seen = Text("pandas {version} gave a `ChainedAssignmentError` as a warning", version=values["version"])
    return Said(CAUSE.title, [seen], severity="error" if values["is_the_users"] else "warning")
