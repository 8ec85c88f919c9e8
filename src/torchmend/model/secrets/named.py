"""Finds the secrets that a name gives away: `--token X`, `password="X"`, `{"api_key": "X"}` and their kin."""

import re
from collections.abc import Iterator

from .words import ALL, LITTLE, SOME, Span, is_name, is_random, is_stand_in, is_unusual, weight_of

_KEYWORDS = "token|key|pass|secret|pw|psw|auth|cred|cookie|sig|_pat|_sk|_ak|sessionid|密码|口令|钥|令牌"
CLUES = _KEYWORDS.split("|")
_QUOTE = r"""\\{0,3}["'`]|&quot;|&\#39;|[“”‘’]"""
_PREFIX = r"(?:\[\w{1,12}\]:)?"  # a rank's, on a line that goes on with a list
_TYPE = r":\ (?:str|bytes|optional\[str\]|secretstr|final)(?:\ \|\ none)?|\ string|\[\d{0,4}\]"
# From a keyword to the value. Every repeat is bounded, and the text is in lower case.
_LINK = rf"""(?:{_KEYWORDS})[\w-]{{0,24}}(?![\w-])(?P<closed>(?:{_QUOTE})\]?)?(?:
      (?P<listed>,[ \t]{{0,4}}(?:default\ ?=\ ?)?(?:\r?\n{_PREFIX}[ \t]{{0,80}})?(?=[bu]?(?:{_QUOTE})))
    | (?P<option>,[^()\n]{{0,80}}\bdefault\ ?=\ ?|\r?\n[ \t]{{0,40}}value:\ )
    | (?P<equals>(?:{_TYPE})?[ \t]{{0,40}}(?:=>|(?::{{0,3}}|[?.!])={{1,3}}|%3d)[ \t]{{0,40}})
    | (?P<colon>[ \t]{{0,40}}[:：](?!:)[ \t]{{0,60}}(?:\r?\n[ \t]{{1,80}}(?=["']))?)
    | (?P<tag>(?<!<secret)>\s{{0,40}}(?=[^<\s]{{1,300}}\s{{0,40}}</))
    | (?P<call>\((?={_QUOTE}))
    | (?P<table>[ \t]{{1,60}}(?:[│|]|\.{{3,80}})[ \t]{{1,40}})
    | (?P<space>[ \t]{{1,40}}(?:\\\r?\n[ \t]{{0,80}}|(?:is|was|provided|used):?\ )?)
)"""
_SCHEME = (
    r"(?i:bearer|basic|token|digest|negotiate|ntlm|api-?key|key|bot|oauth|sharedkey|aws[\w-]{0,20}|oss) +"
)
_QUOTED = {  # up to the closing quote, which a cut line lacks
    quote: rf"(?:\\[^{quote}\r\n]|(?<!\\)\\{quote}(?![,)\]}}:\s])|[^\\{quote}\r\n])*" for quote in "'\"`"
}
_BARE = r"""[^\s"'`,;&)\]}\\│，。；]*"""
_IN_A_SHELL = r"""(?:[^\s"'`\\│]|\\[^n"'\r\n])*"""
_JUDGED = 300  # characters of a value
_CODE = r"[A-Za-z_][\w.]*[(\[]|(?:self|args?|opts?|cfg|conf|config|os|settings|FLAGS|hparams|kwargs)\."


def is_secret(name: str, value: str) -> bool:
    return _suits(weight_of(name, value), value)


def _suits(weight: int, value: str) -> bool:
    if weight == SOME:
        is_plain = re.fullmatch(
            r"[a-z]+(?:[_.-][a-z]+)+|[A-Z]+(?:_[A-Z]+)+|_\w+_|[\d.,e+-]+(?:[a-z/%]{1,4})?", value
        )
        is_long = len(value) >= (8 if value.isalpha() else 6) and re.fullmatch(r"[!-~]+", value)
        return bool(is_long and not is_plain) or is_random(value)
    return weight == ALL or (weight == LITTLE and is_random(value))


def _name(text: str, link: "re.Match[str]") -> "tuple[str, str]":
    """The whole name, and the characters before it."""
    end = link.start("closed") if link["closed"] else link.start(link.lastgroup or 0)
    lead = text[max(link.start() - 60, 0) : link.start()]
    begun = re.match(r"[\w.-]*", lead[::-1], re.ASCII)
    start = link.start() - (begun.end() if begun else 0)
    name, before = text[start:end], text[max(start - 24, 0) : start]
    if name.endswith("钥"):
        return "密钥", before
    if before.endswith("%") and re.match("(?:26|3[Ff]).", name):  # an address inside another
        return name[2:], "%26"
    if before.endswith("\\") and name.startswith(("u0026", "n")):
        return (name[5:], "&") if name[0] == "u" else (name[1:], "\n")
    said = re.search(r"(?i)\b(api|access|secret|auth|license|account) $", before)
    return (f"{said[1]}_{name}" if said and not name.startswith("-") else name), before


def _pattern(name: str, before: str, link: "re.Match[str]") -> str:
    """What a value without quotes may hold, which depends on the language that it stands in."""
    if before.endswith("%26"):
        return r"""(?:(?!%26)[^\s"'&])*"""
    if before.endswith(("?", "&", "&amp;")):
        return r"""[^\s"'`&#<>)\\]*"""
    if link["tag"]:
        return r"[^<\s]*"
    if name.startswith("-") and before.endswith(("'", '"')) and link["equals"]:
        return rf"(?:(?! -)[^{before[-1]}\r\n])*"
    if "PASS" in name and before.endswith(("['", ", '")) and link["equals"]:
        return r"[^'\r\n]*"
    if "pass" in name and link["colon"] and not before.rpartition("\n")[2].strip():  # YAML needs no quotes
        return r"[^\s,]+(?: [A-Za-z0-9]+){0,8}(?=\r?\n|$)|[^\s,]*"
    if before.endswith(";") and link["equals"] == "=":
        return r"""\{[^}\r\n]*\}|[^\s"';]*"""
    is_password = re.search(r"(?i)pass|pwd|secret", name) and not before.endswith(("(", ", ", "{"))
    return _IN_A_SHELL if is_password else _BARE


def _value(text: str, at: int, pattern: str, limit: int) -> "Span":
    found = re.compile(pattern).match(text, at, limit)
    value = found[0] if found else ""
    return at, at + len(value.rstrip(",;)]}") if pattern == _IN_A_SHELL else value)


def _is_header(text: str, at: int, name: str) -> bool:
    """Whether the value is that of an HTTP header, which has spaces in it."""
    if name.lower().endswith("cookie"):
        return re.compile(r"[\w.-]{1,80}=").match(text, at) is not None
    return "auth" in name.lower() and re.compile(_SCHEME).match(text, at) is not None


def _credentials(text: str, at: int) -> "Span | None":
    scheme = re.compile(_SCHEME).match(text, at)
    at = scheme.end() if scheme else at
    pairs = r"""[\w.-]{1,80}=(?:"[^"\s,;]+"|[^\s"',;\\]*)"""
    pattern = rf"{pairs}(?:[,;] ?{pairs})*|\{{|{_BARE}"
    start, end = _value(text, at, pattern, at + _JUDGED)
    return None if is_stand_in(text[start:end]) else _value(text, at, pattern, len(text))


def _weighed(name: str, before: str, link: "re.Match[str]", value: str) -> int:
    """The name's weight, less where the two may merely stand side by side."""
    weight, is_option = weight_of(name, value), name.startswith("-")
    if before.endswith(("?", "&", "&amp;", "%26")) and link["equals"] and not link["closed"]:
        return ALL if weight >= SOME or (weight and name.lower().endswith(("sig", "signature"))) else weight
    if is_option:
        return 0 if value.startswith("-") and not is_random(value[2:]) else weight
    if weight == LITTLE and before.endswith("login("):
        return ALL
    if link["listed"] and name.isupper() and before.rstrip("'\"").endswith("("):
        return weight
    if link["space"] and weight == ALL and re.fullmatch(r"[A-Za-z]{4,}\d+", value):
        return weight
    if link["space"] or link["listed"] or link["call"]:
        is_said = weight == ALL or (weight == SOME and not link["call"]) or (weight and len(value) >= 20)
        return LITTLE if is_said and (re.search(r"\d", value) or link["call"]) else 0
    return weight


def _is_code_or_prose(text: str, span: "Span", name: str, link: "re.Match[str]") -> bool:
    """For a value without quotes."""
    start, end = span
    value, after = text[start:end], text[end : end + 40]
    if link["colon"] and " " in value:
        return any(map(is_stand_in, value.split()))
    if re.search(r"[)\]][A-Za-z0-9]", value):
        return False
    if re.compile(_CODE).match(text, start, start + _JUDGED) and not is_random(re.split(r"[(\[]", value)[0]):
        return True
    if re.match(r"[a-z_][a-z_.]*[(\[]|[\[({]", value) and not name.startswith("-") and link["equals"] != "=":
        return True
    if link["equals"] == "%3d" or not re.fullmatch(r"[A-Za-z_][A-Za-z_.]*", value) or name.startswith("-"):
        return False
    if link["colon"]:
        is_sentence = re.match(r" [a-z]+\b(?! ?[:=])", after) or weight_of(name, value) < ALL
        return bool(is_sentence) and not is_random(value)
    is_argument = after.startswith((",", ")")) or link["equals"] != "="
    return value == name or (is_argument and (is_name(value) or weight_of(name, value) < ALL))


def _span(text: str, link: "re.Match[str]") -> "Span | None":
    name, before = _name(text, link)
    if not is_name(name) or ((link["listed"] or link["option"] or " ")[0] == "," and not link["closed"]):
        return None
    at, quote = link.end(), ""
    opening = re.compile(rf"(?:Secret\w{{0,8}}\(|\()?[bru@]?(?:'{{2}}|\"{{2}})?({_QUOTE})").match(text, at)
    if opening:
        at, quote = opening.end(), opening[1]
    if not link["space"] and _is_header(text, at, name):
        return _credentials(text, at)
    quoted = _QUOTED.get(quote) or rf"(?:(?!{_QUOTE})[^\r\n])*"
    pattern = quoted if quote else _pattern(name, before, link)
    start, end = _value(text, at, pattern, at + _JUDGED)
    value = text[start:end]
    weight = _weighed(name, before, link, value)
    if weight and quote and link["equals"] and name.lower() in ("key", "token"):  # a client's own argument
        is_a_token = name.lower() == "token" and re.fullmatch(r"[\w.-]{6,}", value, re.ASCII)
        weight = ALL if is_a_token or is_unusual(value) else weight
    if not _suits(weight, value):
        return None
    if not quote and _is_code_or_prose(text, (start, end), name, link):
        return None
    return _value(text, at, pattern, len(text))


def spans(text: str, lower: str) -> "Iterator[Span]":
    if not any(keyword in lower for keyword in CLUES):
        return
    links, at = re.compile(_LINK, re.VERBOSE | re.ASCII), 0
    while True:
        link = links.search(lower, at)
        if link is None:
            return
        span = _span(text, link)
        if span:
            yield span
        at = span[1] if span else link.start(link.lastgroup or 0)
