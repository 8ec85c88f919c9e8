"""The run failed, and no cause fits."""

import re
from collections.abc import Iterator

from torchmend.causes.cause import Cause, Safety
from torchmend.model.findings import UNEXPLAINED, Check, Details, Help
from torchmend.model.log import Traceback
from torchmend.model.remedies import Torchmend
from torchmend.model.text import Text


def details_of(error: str) -> Details:
    missing = re.search(r"No module named '([\w.]+)'", error)
    return {"missing_module": missing[1]} if missing else {}


def advice(traceback: Traceback | None) -> Iterator[Help]:
    """A missing package is no fault of the GPU or of torch's build, but the next step is plain."""
    missing = (
        re.search(r"No module named '?([A-Za-z_]\w*)'?$", traceback.quote, re.ASCII) if traceback else None
    )
    if missing and missing[1] == "torch":
        text = Text(
            "the Python that ran has no torch; activate the right environment, or see what to install"
        )
        yield Help(text, Torchmend("plan"))
    elif missing:
        yield Help(
            Text(
                "the Python that ran cannot find `{module}`; activate the right environment, install the "
                "project's requirements, or start from the project's top folder",
                module=missing[1],
            )
        )
    else:
        yield from (*CAUSE.fix, CAUSE.check)


CAUSE = Cause(
    id=UNEXPLAINED,
    title=Text("the run failed, and no known cause fits"),
    why=Text(
        "the failure is in the program's own logic or data, or is of a kind that torchmend does not know"
    ),
    seen=(
        'Traceback (most recent call last):\n  File "train.py", line 12, in <module>\n    '
        "cfg['lr']\nKeyError: 'lr'",
    ),
    fix=(
        Help(
            Text(
                "start from this error, which came first; if the log is only a part, explain the whole "
                "output of every rank"
            )
        ),
    ),
    check=Check(Text("to make a report that others can read, run again with `--format markdown`")),
    safety=Safety.SAFE,
    sources=("traceback",),
)
