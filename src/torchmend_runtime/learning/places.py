"""Where in the job's source something happened. A place holds no frame, and so keeps no tensor alive."""

import dis
import linecache
import os
import re
import sys
from types import CodeType, FrameType
from typing import List, NamedTuple, Optional, Sequence

from .. import events

_NOT_THE_USERS = (events.HOME, os.path.dirname(os.__file__) + os.sep, "<")
_TORCH = os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep


class Call(NamedTuple):
    path: str
    line: int
    function: str
    code: Optional[CodeType] = None

    @property
    def is_the_users(self) -> bool:
        return not (self.path.startswith(_NOT_THE_USERS) or "-packages" + os.sep in self.path)

    @property
    def text(self) -> str:
        """The line, without its comment."""
        return linecache.getline(self.path, self.line).partition("#")[0].strip()

    def lines(self) -> List["Call"]:
        """Those of its function."""
        starts = dis.findlinestarts(self.code) if self.code else ()
        return [self._replace(line=line) for line in sorted({line for _, line in starts if line})]


class Place:
    def __init__(self, calls: Sequence[Call] = ()) -> None:
        self.calls = tuple(calls)  # outermost first

    @property
    def users(self) -> List[Call]:
        return [call for call in self.calls if call.is_the_users]

    @property
    def is_the_users(self) -> bool:
        """Whether the user's own code called torch here, and not a library."""
        callers = [call for call in self.calls if not call.path.startswith((_TORCH, events.HOME))]
        return bool(callers) and callers[-1].is_the_users

    def frames(self) -> events.Stack:
        return events.described(call[:3] for call in self.calls)

    def nearest(self, pattern: str) -> Optional["Place"]:
        """The nearest line that matches, in the innermost of the user's functions that has one."""
        for at, call in reversed(list(enumerate(self.calls))):
            found = [one for one in call.lines() if re.search(pattern, one.text)] if call.is_the_users else []
            if found:
                return Place([*self.calls[:at], min((abs(one.line - call.line), one) for one in found)[1]])
        return None

    def in_files(self, pattern: str) -> Optional["Place"]:
        """The first line that matches, in any of the user's files that led here."""
        for path in dict.fromkeys(call.path for call in reversed(self.users)):
            lines = (Call(path, number + 1, "") for number in range(len(linecache.getlines(path))))
            found = next((one for one in lines if re.search(pattern, one.text)), None)
            if found:
                return Place([found])
        return None

    def __str__(self) -> str:
        return "".join(f"{os.path.basename(call.path)}:{call.line}" for call in self.users[-1:])


def frames() -> List[FrameType]:
    """The job's own, innermost first. To read a frame's `f_locals` keeps those values alive as long as it."""
    found = []
    frame: Optional[FrameType] = sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(events.HOME):
            found.append(frame)
        frame = frame.f_back
    return found


def here() -> Place:
    codes = ((frame.f_code, frame.f_lineno) for frame in reversed(frames()))
    return Place([Call(code.co_filename, line, code.co_name, code) for code, line in codes])
