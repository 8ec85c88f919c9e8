"""Judges a name, and a value, each by itself."""

import functools
import re
from typing import Tuple

MARK = "<secret>"
Span = Tuple[int, int]

# How much a name says. Training code has many a `key` and `token` that is no secret.
NOTHING, LITTLE, SOME, ALL = range(4)


def _listed(words: str) -> "frozenset[str]":
    return frozenset(words.split())


_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+"
_SUFFIXES = _listed("value str string b base prod dev test old new plain json")
_ABOUT = _listed("name file path dir env var url arn type")
_NUMBERED = (
    r"[a-z]+2[a-z]+|\d+|(?:layers?|stage|block|level|scale|head|conv|feat(?:ure)?s?|[a-z]*(?:net|norm|loss)"
    r"|epoch|fold|class|cam(?:era)?|view|image|mask|label|input|output|vgg|cifar|coco)-?\d[\da-z-]{0,5}"
)
_PASSWORD = r"pass(?:word|wd|phrase|code)s?$|secrets?$|^ps+wd$|密码|口令|密钥|秘钥"
_OF_A_SERVICE = _listed(
    """
    api access auth authentication oauth bearer refresh secret private security sas account app client
    consumer master license licence subscription signing encryption deploy admin bot webhook personal
    hf hub huggingface face wandb comet neptune mlflow clearml swanlab kaggle roboflow modelscope sdk
    github gh gitlab git ci npm pypi slack telegram discord openai anthropic gemini dashscope aws azure
    oss ngc jupyter vault csrf xsrf jwt
    """
)
_OF_A_DATABASE = _listed("db mysql sql pg redis mongo smtp mail email ftp ssh proxy user root")
_OF_A_TEXT = _listed(
    """
    pad padding eos bos eot eod unk unknown sep cls class mask start end stop begin special image img video
    audio vision patch per max min num n next last first prev new placeholder initializer instance modifier
    unexpected word blank
    """
)
_PROSE = _listed(
    """
    a an and are argument as at authentication be been but by can cannot denied does empty error expected
    expired failed false file flag for found from has if in incorrect invalid is it missing must needed nil
    no none not null of ok on option optional or parameter passed please provided required set should str
    tuple list dict string that the this to true undefined unknown unset use used value via was when will
    with without yes you your bytes bool int any redacted hidden masked traceback instead
    """
)


@functools.lru_cache(maxsize=1024)
def _weight(name: str) -> int:
    words = [word.lower() for word in re.findall(_WORD, name)]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    if not words:
        return NOTHING
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    is_outer = name.startswith("-") or name.isupper()  # an option, or an environment variable
    glued = re.fullmatch(r"(.+)(key|token|pwd|pass)", last)
    if glued and (is_outer or glued[2] != "key" or glued[1] in _OF_A_SERVICE):  # but not `hotkey`
        before, last = glued[1], glued[2]
    if re.search(_PASSWORD, last) or last in ("pwd", "authorization"):
        return NOTHING if before in ("no", "use", "has", "old", "ask") and last != "password" else ALL
    if last in ("token", "令牌"):
        if before in _OF_A_TEXT:
            return NOTHING
        if before in _OF_A_SERVICE or (is_outer and not before):
            return ALL
        return SOME if is_outer or not before else LITTLE
    if last in ("key", "keys"):
        if before in ("public", "pub", "cache", "primary", "foreign", "sort", "metric", "missing"):
            return NOTHING
        if before in _OF_A_SERVICE and last == "key":
            return ALL
        return SOME if name.isupper() and before and not glued else LITTLE
    if last in ("pass", "pw"):
        if before in _OF_A_DATABASE or before in _OF_A_SERVICE:
            return ALL
        return SOME if is_outer or last == "pw" else LITTLE
    if last in ("auth", "credential", "credentials", "creds", "cookie"):
        return SOME
    if last in ("sig", "signature", "pat", "sk", "ak", "sessionid"):
        return LITTLE
    is_about_one = re.search(r"passw|secret|(?:api|access)_?key", "_".join(words))
    return LITTLE if is_about_one and last not in _ABOUT else NOTHING


def weight_of(name: str, value: str) -> int:
    """How much `name` says. A value that is plainly no secret makes that nothing."""
    weight = _weight(name)
    if not weight or is_stand_in(value) or is_path(value):
        return NOTHING
    is_usage = value == name.lstrip("-").upper().replace("-", "_")  # as in `--api-key API_KEY`
    return NOTHING if is_usage and value != name else weight


def is_name(word: str) -> bool:
    """Whether a secret might be kept under this name."""
    return _weight(word) > NOTHING


def is_stand_in(value: str) -> bool:
    """Whether it is a word of a sentence, a reference to the real value, or hidden already."""
    if (
        value.lower().rstrip(".:!?") in _PROSE
        or value in ("0", "1", "-1", "SECRET")
        or value.startswith(MARK)
    ):
        return True
    hidden = r"[\W_]*|\w{2,6}[_-](?:\.\.\.|\*+)|<[^<>]*>"
    variable = r"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$[({].*|\{[\w.{\[ ].*|%\(?\w*\)?s|%\w+%|\[\w+\]"
    return re.fullmatch(f"{hidden}|{variable}", value) is not None


def is_path(value: str) -> bool:
    """A key in base64 may start with a slash too."""
    if re.match(r"\.{1,2}/|~[/\\]|[A-Za-z]:[\\/]", value):
        return True
    if value.startswith("/"):
        return not (re.fullmatch(r"[A-Za-z0-9+/]{20,}=*", value) and _changes_case_often(value))
    return re.fullmatch(r"[\w./-]+\.(?:json|txt|pem|key|ya?ml|py|pth?)(?::\d+)?", value) is not None


def _changes_case_often(value: str) -> bool:
    """More often than names such as `LoadImageFromFile` do."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", value)
    return len(words) > 3 and sum(map(len, words)) < 3 * len(words)


def is_random(value: str) -> bool:
    """Whether it looks like a secret rather than like a word or a name, such as `layer1.0.conv1`."""
    if len(value) < 8 or not re.fullmatch(r"[!-~]+", value):
        return False
    if re.search(r"(?i)secret|passw(?!ord$)|.password|[a-z0-9]pass$|[a-z0-9][!@#$%^&*]", value):
        return True
    if re.fullmatch(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", value):
        return True
    return any(map(_is_random_part, re.split(r"[^A-Za-z0-9+=]+", value[:80])))


def is_unusual(value: str) -> bool:
    """Less than random: whether it is unlike the keys of a batch, a state dict or a config."""
    if not re.fullmatch(r"[A-Za-z0-9-]{6,}", value) or re.fullmatch(_NUMBERED, value.lower()):
        return False
    return re.search(r"\d|[A-Z]{4}[a-z]{3}|^[a-z]{12,}$|-.+-", value) is not None


def _is_random_part(part: str) -> bool:
    if part.isdigit():
        return len(part) >= 12
    if part.isalpha():
        is_one_case = part.islower() or part.isupper()
        return len(part) >= 16 if is_one_case else len(part) >= 10 and _changes_case_often(part)
    numbers = re.findall(r"\d+", part)
    if len(part) < 6 or not numbers:
        return False
    if len(numbers) > 1:
        return not re.fullmatch(r"[A-Za-z]*\d+(?:x\d+)+[a-z]?", part)  # conv3x3
    if re.fullmatch(r"[A-Za-z]+(?:(?:19|20)\d\d|\d{1,3}[A-Za-z]?|1024|2048|4096|2[a-z]+)", part):
        return (len(part) >= 16 and (part.islower() or _changes_case_often(part))) or part.endswith("123")
    return len(part) >= 8
