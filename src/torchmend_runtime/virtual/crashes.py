"""Reports the exception that ends a process or a thread, whoever prints it."""

import atexit
import functools
import os
import sys
from typing import Any, Callable, List, Optional

from .. import boot, events
from . import blame, faults

INNER = "_torchmend_frames"  # of the error that this one repeats, from a worker or a replica
TESTED = "_torchmend_tested"  # likewise
_SEEN = "_torchmend_reported"
_LONGEST = 50000
_TEST = r"(?:exists|isdir|isfile)\(([\w.]+)\)|([\w.]+)\.(?:exists|is_dir|is_file)\(\)"


def tested(error: BaseException) -> List[str]:
    """The paths in the test of existence that led to this error, whose message often leaves them out."""
    import linecache
    import re
    import traceback

    found = []
    for frame, line in list(traceback.walk_tb(error.__traceback__))[-1:]:
        code = "".join(linecache.getline(frame.f_code.co_filename, line - back) for back in (2, 1, 0))
        is_raised = re.search(r"(?m)^\s*(?:assert|raise)\b", code)
        for name in map("".join, re.findall(_TEST, code) if is_raised else ()):
            first, *rest = name.split(".")
            value = frame.f_locals.get(first, frame.f_globals.get(first))
            for part in rest:
                value = getattr(value, "__dict__", {}).get(part)
            if isinstance(value, (str, os.PathLike)):
                found.append(str(value))
    return found


def _was_never_set(error: NameError) -> bool:
    """Whether the name is one that its file assigns, and so is not the handler's own mistake."""
    import linecache
    import re
    import traceback

    name = re.search(r"'(\w+)'", str(error))
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)][-1:]
    text = "".join(line for file in files for line in linecache.getlines(file))
    return bool(name and re.search(rf"(?m)^\s*(?:\w+, *)*{name.group(1)}(?:, *\w+)* *=", text))


def report(error: Optional[BaseException], where: str = "main") -> None:
    if not isinstance(error, Exception) or hasattr(error, _SEEN):
        return
    import traceback

    error.__dict__[_SEEN] = True
    # A handler that uses what the failed code was to make hides the error that it handles.
    if isinstance(error, NameError) and isinstance(error.__context__, Exception) and _was_never_set(error):
        error = error.__context__
    frames = events.stack_of(error)
    record = faults.behind(error)
    if record:
        outer = frames if hasattr(error, INNER) else []
        events.emit(record.kind, outer + record.frames, fatal=True, **record.values)
        return
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    headline = traceback.format_exception_only(type(error), error)[-1].strip()
    events.emit(
        "crash",
        frames + getattr(error, INNER, []),
        where=where,
        headline=headline[-_LONGEST:],
        traceback=text[-_LONGEST:],
        tested=getattr(error, TESTED, None) or tested(error),
    )


def _watch(owner: Any, where: str) -> None:
    """Reports what `run` raises, which threading and multiprocessing would catch."""
    start = owner._bootstrap

    def bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        run = self.run

        def watched() -> None:
            try:
                blame.hand_on(run)
            except Exception as error:
                report(error, where)
                raise
            finally:
                del self.run

        self.run = watched
        return start(self, *args, **kwargs)

    owner._bootstrap = bootstrap


def _reporting_exit(leave: Callable[..., Any]) -> Callable[..., Any]:
    """Hydra and `torch.multiprocessing.spawn` print the error themselves, and exit in the handler."""

    @functools.wraps(leave)
    def exit(status: Any = None) -> Any:
        if status:
            report(sys.exc_info()[1])
        return blame.hand_on(leave, status)

    return exit


def install() -> None:
    show = sys.excepthook

    def excepthook(kind: Any, error: BaseException, trace: Any) -> None:
        report(error)
        show(kind, error, trace)

    sys.excepthook = excepthook
    sys.exit = _reporting_exit(sys.exit)
    atexit.register(lambda: report(getattr(sys, "last_value", None)))  # the script replaced the hook
    boot.after_import("threading", lambda: _watch(sys.modules["threading"].Thread, "thread"))
    boot.after_import(
        "multiprocessing.process", lambda: _watch(sys.modules["multiprocessing.process"].BaseProcess, "child")
    )
