"""Parses Python tracebacks in any of their dresses: plain, flattened, Jupyter, rich, loguru, pytest."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise

from torchmend.evidence.logs.mentions import Mentions
from torchmend.evidence.logs.page import Page
from torchmend.model.findings import Frame
from torchmend.model.log import Traceback
from torchmend.model.text import printable, shorten

_MAX_FRAMES = 200
_MESSAGE_LINES, _MESSAGE_CHARS = 12, 2500
_FUNCTION = r"<[\w :]{1,30}>|[\w.]{1,100}"
_ENDINGS = "Error|Exception|Interrupt|Exit"
_TOKEN = re.compile(
    rf"""(?P<header>(?P<original>(?i:Original)\s+)?(?i:Traceback\s*\(most\s+recent\s+call\s+last\)))
    | (?P<link>(?i:During\s+handling\s+of\s+the\s+above|The\s+above\s+exception\s+was\s+the\s+direct))
    | [Ff]ile\s+(?:"(?P<path>[^"]{{1,400}})"|(?P<bare><[\w-]{{1,60}}>|[^\s",]{{1,300}}\.py))
        ,\s*line\s+(?P<line>\d{{1,7}})
        (?:(?P<comma>,)?\s+in(?:\ +(?P<function>{_FUNCTION})(?=\s))?)?
    | (?P<listing>
        (?:Cell|Input)\ In\ ?\[\ ?\d*\](?:,\ line\ \d+)? | <ipython-input-[\w-]{{1,40}}>(?!:\d)
      | (?<![^\s"])(?P<file>[^\s"]{{1,300}}\.pyx?)
        (?: :(?P<at>\d{{1,7}})[,:]?\s+in\ (?P<named>{_FUNCTION})
          | \ in\ (?P<old>{_FUNCTION})(?=\(|\s*\n\s*-*>?\ *\d) ))
    | (?<![\w.])(?P<kind>(?:[a-zA-Z_]\w{{0,40}}\.){{0,8}}
        (?:[A-Z]\w{{0,60}}(?:{_ENDINGS})|Exception|StopIteration|(?<=\.)(?:Empty|timeout|gaierror)|[a-z]{{3,20}}error)
        | (?<=\n)(?P<dotted>(?:[a-z_]\w{{0,40}}\.){{1,8}}(?:[A-Z]\w{{2,60}}|error))(?=:\ ))
        \**(?::|(?=[ \t]*\n))""",
    re.VERBOSE | re.ASCII,
)
_ARROW = re.compile(r"(?:-+>|❱)\s*\[?(\d{1,7})(?:\]\(\S{0,400}\))?[ \t]*([^\n]{0,200})")
_CARETS = re.compile(r" ~*\^[~^]*$")  # A long line and the marks below it can pass for one wrapped line.
_RERAISED = re.compile(
    r"\s*Caught \w+ in (?:(replica \d+)|DataLoader (worker) process( \d+)|pin memory)", re.I
)
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|\.egg/|(?:^|/)lib(?:64)?/python[\d.]*t?/|/(?:envs/[^/]+|python[\d.]*"
    r"|\w*conda\d?|\.?v?env)/lib/"
    r"|^<(?:frozen|string|built)|(?:^|/)torch/(?:nn|cuda|autograd|distributed|utils|optim|_\w+|\w+\.py)"
    r"|/bin/[\w.-]+$|/torchmend_runtime/(?:watch|guard|boot)"
    r"|^[\w/]+\.p(?:yx|xi)$"  # Cython gives the path that a package's source had when it was built
)
_HANDLED = re.compile(
    r"exception ignored|warn(?:ing)?\b[^\n]{0,200}$|\(ignor|unavailable_reason", re.IGNORECASE
)
_CAUGHT = r"exception ignored|some optimizations will not be enabled"
_WARNING_EDGE = re.compile(
    r"Warning: (?P<quotes>[^\n]{0,1000}\n\s{0,20}(?=Traceback \(most))?|\s(?P<source>warnings\.warn\()"
)
_NEW_MESSAGE = re.compile(r"\s*(?:\[[EWI] |(?:ERROR|WARNING|INFO)\b|frame #|\S+Warning: )")


def is_library(path: str) -> bool:
    return _LIBRARY.search(path.replace("\\", "/").lower()) is not None


@dataclass
class Parsed:
    """A traceback and where it lies in the page's text."""

    start: int
    chain: int
    frames: list[Frame] = field(default_factory=list)
    listings: list[tuple[int, int]] = field(default_factory=list)  # source code shown around frames
    kind: str = ""
    message_at: int = 0
    end: int = 0
    reraised_from: str | None = None
    innermost_first: bool = False  # as faulthandler prints
    traceback: Traceback | None = None


def _frame(match: re.Match[str], body: str) -> Frame:
    path = re.sub(r"\s*\n\s*", "", match["path"] or match["bare"] or match["file"] or match["listing"])
    line = match["line"] or match["at"]
    code = next((part for part in body[:400].split("\n") if part.strip()), "")
    if match["listing"] and (arrow := _ARROW.search(body)):
        line, code = line or arrow[1], arrow[2]
    function = match["function"] or match["named"] or match["old"] or "<module>"
    path = printable(re.sub(r", line \d+$", "", path))
    code = shorten(_CARETS.sub("", " ".join(printable(code).split())), 160)
    return Frame(path, int(line) if line else None, function, code, not is_library(path))


def _message_end(page: Page, start: int, limit: int, lines: int) -> int:
    """Finds the end of the message at `start`: the next line from a logger, or a short way on."""
    limit = min(limit, start + _MESSAGE_CHARS)
    stamped = page.line_at(start).stamp is not None
    for _ in range(lines):
        start = page.text.find("\n", start, limit) + 1
        if not start:
            return limit
        if _NEW_MESSAGE.match(page.text, start) or (page.line_at(start).stamp and not stamped):
            break
    return start


def _is_raised(page: Page, match: re.Match[str]) -> bool:
    """Rejects `except KeyError:` in pasted code, and a name that merely ends a line."""
    start, _ = page.message_span(match.start(), 80)
    before = page.text[start : match.start()]
    if "Xid" in before:  # The driver says "Graphics Exception:" of a kernel's fault.
        return False
    if re.search(r"\b(?:except|class|raise)\b[^:]*$", before) and "raise" not in before[:-7]:
        return False
    return match[0].endswith(":") or not before.strip()


def _scan(page: Page) -> list[Parsed]:
    text = page.text
    tokens: list[re.Match[str]] = []
    for match in _TOKEN.finditer(text):
        if match["dotted"]:  # A library may call its exception anything, so only its place tells.
            is_token = (
                bool(tokens and tokens[-1]["path"]) and text.count("\n", tokens[-1].end(), match.start()) <= 4
            )
        else:
            is_token = not match["kind"] or _is_raised(page, match)
        tokens += [match] * is_token
    parsed: list[Parsed] = []
    current: Parsed | None = None  # open: it has no message yet
    linked = False
    for index, match in enumerate(tokens):
        following = tokens[index + 1].start() if index + 1 < len(tokens) else len(text)
        if match["link"]:
            linked, current = True, None
            continue
        last = parsed[-1] if parsed else None
        if match["original"] and last and not current and match.start() - last.message_at < 400:
            current, last.kind = last, ""  # the real frames and message of a re-raised error follow
            continue
        if current and (
            (match["header"] and current.frames)
            or page.line_at(match.start()).number - page.line_at(current.end - 1).number > 200
            or (
                page.line_at(match.start()).rank not in (None, page.line_at(current.start).rank)
                and page.line_at(current.start).rank is not None
            )
        ):
            current = None
        if current is None:
            chain = last.chain if linked and last else page.line_at(match.start()).number
            current = Parsed(match.start(), chain, message_at=match.start(), end=match.end())
            parsed.append(current)
            linked = False
        if match["kind"]:
            current.kind, current.message_at = match["kind"], match.start()
            current.end = _message_end(page, match.end(), following, _MESSAGE_LINES)
            if wrapper := _RERAISED.match(text, match.end()):
                current.reraised_from = "".join(part or "" for part in wrapper.groups()).lower() or None
            current = None
        elif not match["header"]:
            body = text[match.end() : min(following, match.end() + 3000)]
            current.frames.append(_frame(match, body))
            current.innermost_first = bool(match["function"] and not match["comma"])
            current.message_at = current.message_at if current.reraised_from else match.start()
            current.end = _message_end(page, match.end(), following, 4)
            if (
                match["listing"]
                and following - match.end() < 3000
                and following < len(text)
                and _ARROW.search(body)
            ):
                current.listings.append((match.end(), following))
    return [item for item in parsed if item.kind or item.frames or len(parsed) == 1]


def _inside_warnings(text: str) -> list[int]:
    """Lists the starts and ends, in turn, of warnings that quote a traceback and end on a source line."""
    edges = _WARNING_EDGE.finditer(text) if "warnings.warn(" in text else ()
    return [
        at
        for one, after in pairwise(edges)
        if one["quotes"] and after["source"]
        for at in (one.start(), after.start())
    ]


class Tracebacks:
    """The tracebacks of one page."""

    def __init__(self, page: Page, mentions: Mentions) -> None:
        self._parsed = [
            item
            for item in _scan(page)
            if (item.frames and item.kind) or not mentions.holds(item.start, item.start + len(item.kind))
        ]
        self._starts = [item.start for item in self._parsed]
        quoted = _inside_warnings(page.text)
        for item in self._parsed:
            frames = item.frames[::-1] if item.innermost_first else item.frames
            lead = page.text[page.message_span(max(item.start - 2, 0), 300)[0] : item.start]
            own_line = page.text[page.message_span(item.start, 300)[0] : item.start]
            item.traceback = Traceback(
                **page.place(item.message_at, item.message_at),
                frames=tuple(frames[-_MAX_FRAMES:]),
                kind=re.sub(r"^(\w+Error)\1+$", r"\1", item.kind),
                message=" ".join(printable(page.text[item.message_at : item.end]).split()),
                reraised_from=item.reraised_from,
                chain=item.chain,
                handled=re.search(_CAUGHT, lead.lower()) is not None
                or (bool(frames) and frames[-1].function == "_call_connection_lost")  # a client went away
                or bisect_right(quoted, item.message_at) % 2 == 1
                or (
                    not frames and (page.line_at(item.start).warning or _HANDLED.search(own_line) is not None)
                ),
            )

    def all(self) -> list[Traceback]:
        return [item.traceback for item in self._parsed if item.traceback]

    def at(self, offset: int) -> Parsed | None:
        index = bisect_right(self._starts, offset) - 1
        return self._parsed[index] if index >= 0 and offset < self._parsed[index].end else None
