"""Tells our own errors from the script's. Most errors pass through our frames, and few are ours.

The innermost of our frames in the traceback decides. If it was handing the script's arguments on, as in
`function(*args, **kwargs)`, the error is the script's. If it was doing anything else, the error is ours,
whatever lies below. So code in this package keeps to three rules:

- A call that may fail through the script's fault unpacks its arguments, or goes through `hand_on`.
- An error raised on purpose is marked, by `faults.fault` or by `theirs`.
- A function that computes in torch's place, and leaves the checks to torch's operators, is `in_torchs_place`.
"""

import opcode
import os
from types import CodeType, TracebackType
from typing import Any, Callable, List, Set, TypeVar

Error = TypeVar("Error", bound=BaseException)
Function = TypeVar("Function", bound=Callable[..., Any])

_VIRTUAL = os.path.join(os.path.dirname(os.path.abspath(__file__)), "")
_STAND_INS = os.path.join(os.path.dirname(os.path.dirname(_VIRTUAL)), "ops", "")
_MARK = "_torchmend_theirs"
# On Windows, Python 3.9 and 3.10 report the instruction before such a call, which merges the keywords.
_UNPACKING_CALL = ("CALL_FUNCTION_EX", "DICT_MERGE")
_OF_OPERATORS = (RuntimeError, IndexError, TypeError, ValueError)
_ENDLESS = 50  # frames of ours in a row
_computing: Set[CodeType] = set()


def hand_on(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the script's own code, or torch with what the script gave."""
    return function(*args)


def theirs(error: Error) -> Error:
    """Marks `error` for raising: torch would raise it too, and it explains itself."""
    setattr(error, _MARK, True)
    return error


def in_torchs_place(function: Function) -> Function:
    _computing.add(function.__code__)
    return function


def _is_own(step: TracebackType) -> bool:
    return step.tb_frame.f_code.co_filename.startswith((_VIRTUAL, _STAND_INS))


def _steps(error: BaseException) -> List[TracebackType]:
    steps, step = [], error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    return steps


def _is_signal_handler(step: TracebackType, interrupted: TracebackType) -> bool:
    """A signal handler runs below whatever frame is current, and is handed that frame."""
    values = list(step.tb_frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return any(value is interrupted.tb_frame for value in values)


def got_out(error: BaseException) -> bool:
    """Whether it was caught outside this package. What we catch ourselves is no crash."""
    return error.__traceback__ is not None and not _is_own(error.__traceback__)


def is_ours(error: BaseException) -> bool:
    steps = _steps(error)
    own = [at for at, step in enumerate(steps) if _is_own(step)]
    if not own or hasattr(error, _MARK) or not isinstance(error, Exception) or isinstance(error, MemoryError):
        return False
    if isinstance(error, RecursionError):  # it strikes wherever the stack happens to end
        return own[-_ENDLESS:] == list(range(own[-1] + 1 - _ENDLESS, own[-1] + 1))
    last, below = steps[own[-1]], steps[own[-1] + 1 :]
    code = last.tb_frame.f_code
    if below and _is_signal_handler(below[0], last):
        return False
    if (code in _computing or code.co_filename.startswith(_STAND_INS)) and isinstance(error, _OF_OPERATORS):
        return False
    return opcode.opname[code.co_code[last.tb_lasti]] not in _UNPACKING_CALL
