"""Files of an installed package differ from its RECORD."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Form, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

BAD_SYNTAX = Sign(Role.FAULT, r"indentationerror:", r"taberror:")
LOST_LIBRARY = Sign(
    Role.FAULT,
    r"torch/lib/lib\w+\.so: (?:cannot open shared object|file too short|invalid elf header|cannot read file)",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if case.under(hit, r"-packages/torch(?:vision|audio)?/", 1):
        lead.add(Clue.DECISIVE, Text("a file of the installed package has an error that no release has"), hit)


CAUSE = Cause(
    id="installed-package-edited",
    title=Text("files of an installed package have been edited"),
    why=Text(
        "an edit that silences an error in torch's own files also removes the warning that named the real "
        "cause"
    ),
    seen=(
        '  File "/env/lib/python3.8/site-packages/torch/utils/cpp_extension.py", line '
        "1027\nIndentationError: unexpected indent",
    ),
    fix=(Help(Text("reinstall the package with `--force-reinstall`, and fix what the edit worked around")),),
    check=Check(Text("to check, compare the package's files with the hashes in its `RECORD` file")),
    safety=Safety.ENVIRONMENT,
    visible_in="machine",
    sources=("RECORD",),
    signs={BAD_SYNTAX: Level.NONE},
    forms=(
        Form(
            LOST_LIBRARY,
            Level.LIKELY,
            Text("one of torch's own libraries is missing or cut short, as after an install on a full disk"),
            Text("make room on the disk, and reinstall torch with `--force-reinstall --no-cache-dir`"),
        ),
    ),
    weigh=weigh,
)
