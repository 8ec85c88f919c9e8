"""pandas 3 drops an assignment through two pairs of brackets, which pandas 2 carried out."""

from torchmend.causes.cause import Cause, Level, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.remedies import pip_install
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

WARNED = Sign(Role.WARNING, r"chainedassignmenterror: a value is (?:being|trying to be) set")

CAUSE = Cause(
    id="assignment-lost",
    title=Text("pandas drops an assignment, so the job goes on with the data unchanged"),
    why=Text(
        "from pandas 3.0, `df[column]` is a copy, so `df[column][rows] = value` and "
        "`df[column].fillna(value, inplace=True)` change nothing; pandas only warns of it"
    ),
    seen=(
        "data.py:61: ChainedAssignmentError: A value is being set on a copy of a DataFrame or Series through "
        "chained assignment.",
    ),
    fix=(
        Help(
            Text(
                "assign in one step, as in `df.loc[rows, column] = value` or "
                "`df[column] = df[column].fillna(value)`"
            )
        ),
        Help(Text("or install a pandas that still carries it out"), pip_install("pandas<3")),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("label-out-of-range",),
    sources=("pandas/core/series.py",),
    signs={WARNED: Level.TELLING},
)
