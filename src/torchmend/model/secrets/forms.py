"""Finds the secrets that their own form, or their place in an address or a command, gives away."""

import re
from collections.abc import Iterable, Iterator

from .words import Span, is_path, is_random, is_stand_in

# The start of each vendor's tokens, and the rest.
_VENDORS = (
    ("hf_ api_org_", r"[A-Za-z0-9]{16,}(?![\w(])|(?=[a-z]{0,15}[A-Z])[A-Za-z0-9]{4,15}(?=\.\.\.)"),
    ("ghp_ gho_ ghu_ ghs_ ghr_ npm_ gsk_ r8_ rpa_ shpat_ KGAT_ dop_v1_ xai- pplx-", r"[A-Za-z0-9]{16,}"),
    ("sk_live_ sk_test_ rk_live_ whsec_ AGE-SECRET-KEY-", r"[A-Za-z0-9]{10,}"),
    ("github_pat_ glpat- glrt- gldt- dckr_pat_ nvapi- wandb_v1_ lsv2_ tskey- GOCSPX- pypi-Ag", r"[\w-]{12,}"),
    ("sk-", r"(?=[\w-]{0,60}(?:[A-Za-z0-9]{16}|[a-z][A-Z]|\d[A-Za-z]{1,8}\d))[\w-]{8,}"),
    ("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[\w-]{8,}"),
    ("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("LTAI AKID", r"[A-Za-z0-9]{12,}"),
    ("AIza ya29. hvs.", r"[\w-]{20,}(?:\.[\w-]{20,})?"),
    ("SG.", r"[\w-]{20,24}\.[\w-]{20,}"),
    ("eyJ", r"[\w-]{8,}(?:\.[\w-]+){0,4}={0,2}"),  # JSON in base64, as in a JWT
    ("dapi local-", r"[0-9a-f]{32,}"),
    ("ms-", r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
)
_STARTS = [(start, rf"{re.escape(start)}(?:{rest})") for starts, rest in _VENDORS for start in starts.split()]
_ARGUMENT = r"""(?:['"], ?| +)['"]?"""  # between two words of a command, in a shell or in a list
_WORD = r"""(?<=')[^'\r\n]+|(?<=")[^"\r\n]+|[^\s'"]+"""
_NEXT = r"[^\n|;&]{0,200}?[ '\"]"  # some more words of the same command

# What a text must hold, in lower case, and a pattern for that text whose group is the secret.
_PLACES = (
    ("@", r"""://[^\s/:'"]{0,128}:(?!\d{1,5}[/?#])([^\s'"/]{1,512}|[^\s'"@:]{1,512})@(?!sha\d)"""),
    ("...", r"""://[^\s/:@'"]{1,128}:(?!\d+[/.])([^\s/'"@]{1,128})(?=\.\.\.)"""),
    ("@tcp(", r"""\w:([^\s:@'"]{1,128})@tcp\("""),
    ("bearer ", r"bearer +(?=[\w.~+/-]{0,15}\d|[\w.~+/-]{16})([\w.~+/-]{6,}=*)"),
    ("hooks.slack.com", r"hooks\.slack\.com/\w{1,20}/([\w/]{12,})"),
    ("hook", r"/(?:api/webhooks/\d{1,30}|bot/v2/hook|incomingwebhook)/([\w/-]{16,})"),
    ("/bot", r"/bot(\d{5,16}:[\w-]{20,})"),
    ("/t/", r"/t/([a-z]{2}-[0-9a-f-]{36})/"),  # of a conda channel
    ("googleaccessid=", r"""googleaccessid=([^\s&'"]+)"""),
    ("login", rf"(?:wandb|swanlab){_ARGUMENT}login{_ARGUMENT}(?:-[\w-]{{1,20}}{_ARGUMENT})?([\w-]{{16,}})"),
    ("login(", r"""login\(['"](?=[\w-]{0,40}\d)([\w-]{16,})"""),
    ("login", rf"(?:docker|podman|registry|az|oc){_ARGUMENT}login{_NEXT}-p{_ARGUMENT}({_WORD})"),
    ("login ", r"login \S{1,80}\s{1,20}password (\S+)"),  # .netrc
    ("sshpass", rf"sshpass{_ARGUMENT}-p(?:{_ARGUMENT})?({_WORD})"),
    ("mysql", rf"""mysql(?:dump|admin)?(?=[ '"]){_NEXT}-p['"]?({_WORD})"""),
    ("redis-cli", rf"redis-cli{_NEXT}-a{_ARGUMENT}({_WORD})"),
    ("curl", rf"""curl{_NEXT}(?:-u|--user|--proxy-user)(?:{_ARGUMENT}|=)?[^\s:'"]{{0,80}}:([^\s'"]+)"""),
    ("auth", r"""auth(?:['"]?: ?| ?= ?)?[(\[](?:['"][^'"\n]{0,80}['"]|\w{1,40}), ?['"]([^'"\n]+)"""),
    ("cookies", r"""cookies['"]? ?[=:] ?(\{['"][^{}\n]{1,2000}\})"""),
    ("oss2.auth(", r"""oss2\.auth\(['"]([^'"\n]+)"""),
)
# As above, for a value that must look like a secret too.
_LIKELY_PLACES = (
    ("@", r"""://([^\s/:@'"]{8,512})(?::(?:x-oauth-basic)?)?@"""),
    ("@", r"""[\s='"][\w.-]{1,40}:([^\s:@/'"]{8,80})@[\w-]{1,63}[.:]"""),
    ("basic ", r"basic ([a-z0-9+/]{12,}=*)"),
    ("code=", r"[?&]code=([\w.~%/+=-]+)"),
    ("sign=", r"[?&]sign=([\w.~%/+=-]+)"),
)
CLUES = [*(start.lower() for start, _ in _STARTS), *(needed for needed, _ in (*_PLACES, *_LIKELY_PLACES))]
_KEY_EDGE = r"-----(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
KEY_REACH = 8000  # characters of a private key
_KEY_TEXT = r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{20,}=*|[A-Za-z0-9+/]{1,19}=*(?=(?:\s|\\n){0,20}$))"
_NEXT_LINE = r"[ │]{0,4}\r?\n(?:\[\w{1,12}\]:)?[ │]{0,24}([\w+/%=-]{1,200})(?=[\s'\"&│]|$)"


def _vendors(text: str) -> "Iterator[Span]":
    for start, pattern in _STARTS:
        for found in re.finditer(pattern, text, re.ASCII) if start in text else ():
            before = text[max(found.start() - 3, 0) : found.start()]
            if re.search(r"(?:^|[^A-Za-z0-9]|\\[nt]|%[0-9A-F]{2})\Z", before):
                yield found.span()


def _places(text: str, lower: str) -> "Iterator[Span]":
    for places, test in ((_PLACES, bool), (_LIKELY_PLACES, is_random)):
        for needed, pattern in places:
            for found in re.finditer(pattern, lower, re.ASCII) if needed in lower else ():
                value = text[found.start(1) : found.end(1)]
                if test(value) and not (is_stand_in(value) or is_path(value)):
                    yield found.span(1)


def _private_keys(text: str) -> "Iterator[Span]":
    """Either edge may have been cut off, and each line may have a logger's prefix."""
    edges = list(re.finditer(_KEY_EDGE, text)) if "PRIVATE KEY" in text else []
    for index, edge in enumerate(edges):
        if edge[1] == "BEGIN":
            limit = edges[index + 1].start() if index + 1 < len(edges) else len(text)
            start, end = edge.end(), min(limit, edge.end() + KEY_REACH)
        elif not index or edges[index - 1][1] == "END":
            start, end = max(edges[index - 1].end() if index else 0, edge.start() - KEY_REACH), edge.start()
        else:
            continue
        is_closed = text.startswith("-----END", end)
        for found in re.compile(_KEY_TEXT).finditer(text, start, end):
            is_long = len(found[0]) >= 20
            if (is_closed and not is_long) or (is_long and is_random(found[0]) and not is_path(found[0])):
                yield found.span()


def spans(text: str, lower: str) -> "Iterator[Span]":
    yield from _vendors(text)
    yield from _places(text, lower)
    yield from _private_keys(text)


def wrapped_rests(text: str, found: "Iterable[Span]") -> "Iterator[Span]":
    """The rest of each secret that a terminal has broken at the end of a full line."""
    for start, end in found:
        rest = re.compile(_NEXT_LINE, re.ASCII).match(text, end)
        if rest and end >= 40 and "\n" not in text[end - 40 : end] and "=" not in rest[1].rstrip("="):
            quote = text[start - 1 : start]
            if is_random(rest[1]) or (quote in ("'", '"') and text.startswith(quote, rest.end())):
                yield rest.span(1)
