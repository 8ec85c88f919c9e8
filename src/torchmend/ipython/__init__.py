"""`%load_ext torchmend`: explains a failing cell below its traceback. docs/notebooks.md describes it."""

import re
import sys
import traceback
from dataclasses import replace
from typing import Any

from torchmend.causes import catalogue
from torchmend.commands.explain import explain
from torchmend.i18n.language import default_language, speaker
from torchmend.ipython.restarts import Imported, reason_to_restart
from torchmend.model.findings import UNEXPLAINED, Check, Finding, Frame, Location, Report, written_for
from torchmend.model.remedies import Terminal as Typing
from torchmend.model.rewriting import rewritten
from torchmend.model.text import Text, printable
from torchmend.report import as_text, words
from torchmend.report.terminal import Terminal

_LOG = "<traceback>"
_MOST_FINDINGS, _MOST_STEPS = 3, 2


def _cell_frame(error: BaseException, shell: Any) -> Frame | None:  # noqa: ANN401
    """The innermost line of a cell, named as in IPython's own traceback."""
    for one in reversed(traceback.extract_tb(error.__traceback__)):
        if label := shell.compile.format_code_name(one.filename):
            return Frame(" ".join(label), one.lineno, one.name, printable(one.line or ""), is_user=True)
    return None


def _is_telling(finding: Finding) -> bool:
    return finding.cause != UNEXPLAINED and (finding.severity == "error" or finding.rival)


def _brief(finding: Finding) -> Finding:
    """The traceback above it has filled the screen already. Only a check tells rival causes apart."""
    is_open = finding.confidence == "possible"
    cures = [one for one in finding.help if not isinstance(one, Check)][:_MOST_STEPS]
    checks = [one for one in finding.help if isinstance(one, Check) and (is_open or not cures)]
    return replace(finding, help=(*cures, *checks))


def _diagnosed(error: BaseException, shell: Any) -> Report | None:  # noqa: ANN401
    """The machine is looked at only for an error that may be known, so that a typo costs no time."""
    below = error.__traceback__ and error.__traceback__.tb_next  # The first frame is IPython's.
    text = "".join(traceback.format_exception(type(error), error, below))
    if not any(map(_is_telling, explain(text).findings)):
        return None
    report = explain(text, name=_LOG, python=sys.executable)
    frame = _cell_frame(error, shell)
    place = {"location": frame and Location(frame.path, frame.line), "excerpt": frame and frame.code}
    findings = tuple(
        replace(one, **place, frame=None, related=()) if one.location and one.location.path == _LOG else one  # type: ignore[arg-type]
        for one in filter(_is_telling, report.findings)
    )
    report = replace(report, findings=tuple(map(_brief, findings[:_MOST_FINDINGS])), notes=())
    report = rewritten(report, lambda one: re.sub(rf"{_LOG}:\d+", _LOG, one) if type(one) is str else one)
    return written_for(report, Typing(report.facts.system, shell="notebook")) if findings else None


def _summary(report: Report) -> str:
    cause = report.findings[0].cause
    if catalogue.is_of_the_installation(cause) and sys.platform == "linux":
        return Text("to cure all such faults at once, save the notebook and run `torchmend mend -- NOTEBOOK`")
    return words.summary(report)


class Explainer:
    def __init__(self, shell: Any) -> None:  # noqa: ANN401
        self._shell, self._imported = shell, Imported()

    def _after(self, error: BaseException | None) -> str:
        say, terminal = speaker(default_language()), Terminal(colour=self._shell.colors.lower() != "nocolor")
        is_a_failure = isinstance(error, Exception)
        replaced = self._imported.replaced(again=is_a_failure)
        # An error in the old code of a package says nothing of the release that is on disk now.
        is_stale = error and any(
            re.search(rf"\b{re.escape(one)}\b", "".join(traceback.format_exception(error)))
            for one in replaced
        )
        report = _diagnosed(error, self._shell) if error and is_a_failure and not is_stale else None
        reason = reason_to_restart(error, replaced, report)
        text = as_text.render(report, say, terminal, summary=_summary(report)) if report else ""
        if reason:
            text += "".join(
                f"{line}\n"
                for line in terminal.labelled(f"{say(Text('restart the kernel'))}: ", say(reason), "yellow")
            )
        return text

    def after_cell(self, result: Any) -> None:  # noqa: ANN401
        """A fault of ours must not add a second traceback to the user's."""
        try:
            text = self._after(result.error_in_exec if result else None)
        except Exception as fault:
            sentence = Text("the report could not be made: {error}", error=repr(fault))
            text = f"torchmend: {speaker(default_language())(sentence)}\n"
        sys.stdout.write(text)


_loaded: dict[int, Explainer] = {}  # by the shell's id


def load(shell: Any) -> None:  # noqa: ANN401
    unload(shell)
    _loaded[id(shell)] = explainer = Explainer(shell)
    shell.events.register("post_run_cell", explainer.after_cell)


def unload(shell: Any) -> None:  # noqa: ANN401
    if explainer := _loaded.pop(id(shell), None):
        shell.events.unregister("post_run_cell", explainer.after_cell)
