"""Extensions that were built for another Python."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._binaries import each_extension, loadable, module_of, name_of, rebuilding
from torchmend.causes.installation.extension_not_built import CAUSE
from torchmend.model.findings import Finding
from torchmend.model.machine import Extension, Machine
from torchmend.model.text import Text
from torchmend.model.versions import major_minor


def _other_python(machine: Machine, one: Extension) -> Iterator[Finding]:
    importable = {module_of(other) for other in loadable(machine)}
    if one.place == "repository" and module_of(one) not in importable:
        yield CAUSE.finding(
            Text(
                "`{name}` was built for Python {built}, and Python {python} will not import it",
                name=name_of(one),
                built=one.built_for_python,
                python=major_minor(machine.facts.python or ""),
            ),
            confidence="likely",
            help=rebuilding(machine, one),
        )


@rule("extensions", turn=5)
def other_python_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _other_python, of_this_python=False)
