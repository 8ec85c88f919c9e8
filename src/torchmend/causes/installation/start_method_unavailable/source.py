"""Calls that ask for `fork`, in a program that is to run on Windows."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.in_source import placed
from torchmend.causes.installation.start_method_unavailable import CAUSE
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Help
from torchmend.model.remedies import EditSource
from torchmend.model.source import Argument, CallSite, Source
from torchmend.model.text import Text

RISK = Text("spawned processes import the script again, and take only what can be pickled")
_CHOOSERS = [
    f"{module}.{function}"
    for module in ("multiprocessing", "torch.multiprocessing")
    for function in ("set_start_method", "get_context")
]


def forks(source: Source) -> Iterator[tuple[CallSite, Argument]]:
    for call in source.calls(*_CHOOSERS):
        method = call.arguments.get(0) or call.arguments.get("method")
        if method and method.string in ("fork", "forkserver"):
            yield call, method


@rule()
def asks_to_fork(source: Source, facts: Facts) -> Iterator[Finding]:
    for call, method in forks(source) if facts.system == "windows" else ():
        found = CAUSE.finding(
            Text("Windows cannot start processes by `{method}`", method=method.string),
            severity="error" if call.is_certain else "warning",
            confidence="confirmed" if call.is_certain else "possible",
            help=[Help(Text("this prints an edit, but {risk}", risk=RISK), EditSource(unsafe=True))],
            details={"name": call.function},
        )
        yield placed(found, [call.spot])
