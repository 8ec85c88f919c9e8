"""The GPUs and their number, from nvidia-smi, banners, torch's warnings and prose."""

import re
from collections.abc import Iterator

from torchmend.evidence.logs.claims import Claim, find
from torchmend.evidence.logs.page import Page
from torchmend.knowledge.cuda import cards
from torchmend.model.facts import Certainty, Gpu, Trust
from torchmend.model.text import printable
from torchmend.model.versions import capability_of

KEYS = ("nvidia", "geforce", "tesla", "quadro", "cudacapability", "computecapability")

_BRAND = r"(?:nvidia|geforce|quadro|tesla|rtx|gtx|gt|pro)[ -]?"
_SUFFIX = (
    r"(?:[ -]?(?:ti|super|ada|blackwell|laptop|mobile|generation|max-q|nvl|pcie|sxm\d?|hbm3e?|\d{2,3}gb)"
    r"|[sd])"
)
_NAME = (
    rf"(?<![a-wyz0-9_/\\@.=#-])(?<![a-z]x)(?P<brand>(?:{_BRAND}){{0,4}})"
    r"(?P<model>titan(?: ?(?:rtx|xp|x \(pascal\)|x|v|z|black))?|jetson(?: agx)? (?:orin|xavier|thor|nano"
    r"|tx[12])(?: nx| nano)?|dgx spark|(?<=nvidia )thor"
    r"|(?:gh|gb|gv|gp|mx|[abhklmptv])\d{1,4}[cgms]?|\d{3,4}m?)"
    rf"(?P<suffix>{_SUFFIX}{{0,4}})(?![a-z0-9_/\\%]|[.:-]\d|-[a-z])"
)
_UNMISTAKABLE = (
    r"(?:[vpah]100s?|[ah]800|g?[hb]200|g?b300|gb10|a10g|t4g|l40s|k80|a[2456][05]00"
    r"|titan .*|jetson.*|dgx spark)"
)
_CUE = (
    r"gpu|card|cuda|torch|nvidia|graphics|vram|colab|win ?1|windows|ubuntu|卡|张|块|显存|\b(?:on|with|for"
    r"|my|using|the) an? $|\d ?[x*] ?$"
)
_NOT_A_CARD = (
    r"(?:\b(?:line|pid|port|step|iter\w*|epoch|size|batch|seed|of|len\w*|dim|got|got size|code|rank|year"
    r"|since"
    r"|width|height|resolution|clock|memory|version|build|issue|job|id|layer|level|stage|block|step|top)\W{0,3}"
    r"|\d ?[,x*] ?(?=$)(?<!\b\d[x*])(?<!\b\d [x*] )(?<!\b\d[x*] )|[\[(])$"
)
# A GPU's name may be followed by these words. Any other is a unit, or the thing that a number counts.
_FOLLOWS = (
    r"(?:gpus?|cards?|graphics|video|laptop|notebook|mobile|desktop|server|machine|node|instance|box|pc|rig|vram"
    r"|(?:cuda|cudnn|cu|driver|(?:py)?torch|python|win|ubuntu)\w*|linux|wsl|colab|and|or|but|with|without|on|in|under|for"
    r"|to|at|is|was|are|has|have|had|it|i|the|this|that|which|when|while|where|so|too|also|only|as|using|running"
    r"|runs?|works?|fails?|gives?|gets?|do\w*|can\w*|will|here|now|\d{1,2} ?g\w*|x ?\d)(?![a-z\d])"
)
_UNIT = r" ?(?:[mg]hz|[km]i?b|ms|w|rpm)\b"
_MEASURED = (
    rf"[ -]?(?!{_FOLLOWS})[a-z]| ?[%°×/]| ?[x*] ?\d{{2}}|[ ,]+\d{{3}}|\.\d"
    r"| ?(?:张图|[个条次步轮秒行类年兆帧维]|毫秒|像素|样本)"
)
# The name of the setting or the tag whose value follows.
_KEY = r"(?:([a-z_]+)[\"']? ?[:=] *[\"']?|<([a-z_]+)>|--([a-z_-]+) )$"
_GPU_KEY = r"(?:gpus?|cards?|devices?|name|model|type|hardware|graphics|env\w*|gres|constraint)$"
_EXAMPLE = r"(?:e\.g\.|such as|like|except)[^.\n]{0,40}$"
_COUNTS = {
    **dict(zip(["one", "two", "three", "four", "five", "six", "seven", "eight"], range(1, 9), strict=True)),
    **dict(zip("一二三四五六七八", range(1, 9), strict=True)),
    "single": 1,
    "dual": 2,
    "单": 1,
    "两": 2,
    "双": 2,
}
_COUNT = rf"(?<![\w.:=/-])((?<![\d)\]],)[1-9]\d?|{'|'.join(_COUNTS)})"


def _card(page: Page, match: re.Match[str], group: str, arch: int | None = None) -> Gpu:
    name = printable(page.text[match.start(group) : match.end(group)]).strip()
    gpu = cards.identify(name)
    return Gpu(gpu.name, capability_of(arch), Certainty.MEASURED) if arch else gpu


def _listed(page: Page) -> tuple[dict[int, Gpu], int]:
    """Returns the GPUs that a program listed by index, and the offset of the list."""
    rows = (
        (
            "|",
            r"\| +(?P<ids>\d\d?) +(?P<name>(?:nvidia|geforce|tesla|quadro|titan|[a-z]\d{1,3}\b|rtx)[^"
            r"|\n]{0,40}?) +(?:on|off|wddm|tcc|mcdm) +\|",
        ),
        ("(nvgpu)", r"(?:\| +|\bgpu )(?P<ids>\d):? +(?P<name>[a-z]+ \(nvgpu\))"),  # a Jetson
        (
            "gpu ",
            r"\bgpu (?P<ids>\d\d?(?:,\d\d?){0,31})(?:: *|  +)(?P<name>(?:nvidia|geforce|tesla|quadro|titan"
            r"|rtx|[a-z]\d{1,3}\b)"
            r"(?:(?! gpu \d| cuda_| nvidia driver)[\w -]){0,45})(?:\(arch=(?P<major>\d\d?)\."
            r"(?P<minor>\d)\))?",
        ),
        ("mib)", r"cuda:(?P<ids>\d\d?) \((?P<name>[\w -]{3,50}), [\d.]+mi?b\)"),
    )
    for needs, pattern in rows:
        found: dict[int, Gpu] = {}
        matches = list(find(page, needs, pattern))
        for match in matches:
            arch = int(match["major"] + match["minor"]) if match.groupdict().get("major") else None
            found.update(dict.fromkeys(map(int, match["ids"].split(",")), _card(page, match, "name", arch)))
        if found:
            return found, matches[0].start()
    return {}, 0


def _reported(page: Page) -> Iterator[tuple[Gpu, int]]:
    """Returns the GPUs whose capability a message gives."""
    messages = (
        (
            "capability sm_",
            r"(?P<name>(?:nvidia|geforce|tesla|quadro|rtx|graphics|orin|xavier|[a-z]\d)[\w -]{0,50}?"
            r"|)\s*with\s+cuda\s+capability\s+sm_(?P<major>\d\d?)(?P<minor>\d)",
        ),
        (
            "which is of",
            r"found gpu\d+ (?P<name>[\w ()-]{1,60}?)\s+which is of\s+(?:cuda"
            r"|compute)\s+capability\s+(?:\(cc\) )?(?P<major>\d\d?)\.(?P<minor>\d)",
        ),
        (
            "has compute capability",
            r"your (?P<name>[\w -]{1,60}?) gpu has compute capability (?P<major>\d\d?)\.(?P<minor>\d)",
        ),
        ("capability ", r"(?P<name>)\((?:cuda|compute) capability:? (?P<major>[1-9]\d?)\.(?P<minor>\d)\)"),
        ("major=", r"name='(?P<name>[\w ()-]{1,60})', major=(?P<major>[1-9]\d?), minor=(?P<minor>\d)"),
    )
    for needs, pattern in messages:
        for match in find(page, needs, pattern):
            arch = int(match["major"] + match["minor"])
            gpu = _card(page, match, "name", arch)
            yield gpu if gpu.name else cards.identify(f"sm_{arch}"), match.start()


def _mentioned(page: Page) -> Iterator[tuple[Gpu, int]]:
    """Yields the GPUs named in passing. A bare `3060` or `T4` counts only in a sentence about hardware."""
    for model in find(
        page,
        "0|4|2|titan|jetson|dgx spark|nvidia thor",
        r"(?<![\d.])(?:[1-6]0[5-9]0|16[356]0)(?![\d.]\d|\d)|(?:tx|gt|pro|quadro|tesla|nvidia"
        r"|geforce)[ -]?[a-z]{0,2}\d|(?:\b|(?<=\dx))(?:g[hb]|[abhklptv])[1-8]\d{0,3}[cgms]?\b|titan|jetson"
        r"|dgx spark|nvidia thor",
    ):
        start, end = page.message_span(model.start(), 80)
        for match in re.compile(_NAME, re.ASCII).finditer(page.lower, max(model.start() - 30, start), end):
            if not match.start() <= model.end() - 1 < match.end():
                continue
            before, line = page.lower[start : match.start()], page.lower[start:end]
            gpu = cards.identify(page.text[match.start() : match.end()])
            if re.search(_EXAMPLE, before) or " series" in page.lower[match.end() : match.end() + 16]:
                continue
            if match["brand"].strip(" -") not in ("", "pro", "gt"):
                if re.search("[rg]tx", match["brand"]) or (
                    gpu.capability and not re.match(_UNIT, page.lower[match.end() : match.end() + 8])
                ):
                    yield gpu, match.start()
            elif gpu.capability and (_is_unmistakable(match, line) or _is_bare_card(match, before, line)):
                yield gpu, match.start()


def _is_unmistakable(match: re.Match[str], line: str) -> bool:
    is_percentile = match["model"] == "p100" and re.search(r"\bp(?:50|9\d)\b|latency|percentile", line)
    return bool(re.fullmatch(_UNMISTAKABLE, match["model"])) and not is_percentile


def _has_another_meaning(match: re.Match[str], before: str) -> bool:
    """Tells whether the number has a unit, counts something, or is the value of a setting."""
    key = re.search(_KEY, before)
    if key and not re.search(_GPU_KEY, key[1] or key[2] or key[3]):
        return True
    if match["suffix"].strip(" -") == "s" and match["model"].isdigit():  # seconds, or short for Super
        return not re.search(r"gpu|card|卡|\b(?:an?|my) $", before)
    return re.match(_MEASURED, match.string[match.end() : match.end() + 30]) is not None or bool(
        re.search(r"\d{3}[ ,]+$", before)
    )


def _is_bare_card(match: re.Match[str], before: str, line: str) -> bool:
    if not re.fullmatch(r"[1-5]0[5-9]0|16[356]0|t4|l4|a10|a[34]0|l[24]0|h20|[pkm]40[cm]?", match["model"]):
        return False
    if re.search("ti|super", match["suffix"]):
        return True
    is_output = re.search(r"error:|\bloss\b|it/s|\bline \d|\.(?:py|cpp|cu)\b|tensor|\[\d", line)
    return (
        not is_output
        and not re.search(_NOT_A_CARD, before)
        and not _has_another_meaning(match, before)
        and bool(
            re.search(_CUE, line)
            or re.search(_CUE, before)
            or re.search(r"\b(?:an?|my|the|two|four|eight|dual) $", before)
            or (not line.isascii() and len(re.findall(r"\d+", line)) < 4)
        )
    )


def _count_claims(page: Page) -> Iterator[Claim]:
    for match in find(page, "device_count", r"device_count\(\)\W{0,3}(?:is|returns)?\s*(\d\d?)\b"):
        yield Claim("gpu_count", int(match[1]), Trust.PRINTED, page.origin(match.start()))
    prose = (
        rf"{_COUNT}(?:[ -](?:[a-z]+ )?(?:[a-z]*\d\w* )?(?:gpus?|cards?)\b(?! each)| ?[张块个]? ?(?:显卡|卡"
        rf"|gpu)(?![住死在])"
        r"| ?(?:[x*×张块]| (?=[a-z]))\s?(?:nvidia |geforce |tesla )*(?:[rg]tx ?|[avh]\d00|[2-5]0[6-9]0|t4))"
    )
    for match in find(page, "gpu|card|卡|00|90|80|70|60|t4", prose):
        yield Claim(
            "gpu_count", _COUNTS.get(match[1]) or int(match[1]), Trust.MENTIONED, page.origin(match.start())
        )


def hardware_claims(page: Page) -> Iterator[Claim]:
    listed, offset = _listed(page)
    if listed:
        yield Claim("gpu_count", len(listed), Trust.PRINTED, page.origin(offset))
    yield from _count_claims(page)
    if listed and all(gpu.capability for gpu in listed.values()):
        yield Claim("gpus", tuple(listed.values()), Trust.PRINTED, page.origin(offset))
    elif reported := dict(reversed(list(_reported(page)))):
        yield Claim("gpus", tuple(reversed(reported)), Trust.PRINTED, page.origin(min(reported.values())))
    elif mentioned := list(_mentioned(page)):
        # "A100" and "A100-SXM4-80GB" are one GPU; of several GPUs, prose rarely says which failed.
        distinct = {
            re.sub(r"^\D*?([a-z]?\d+).*", r"\1", gpu.name.lower()): gpu for gpu, _ in reversed(mentioned)
        }
        gpus, where = tuple(reversed(distinct.values())), page.origin(mentioned[0][1])
        yield Claim("gpus", gpus, Trust.MENTIONED, where)
        if len(gpus) > 1:
            yield Claim("gpus", gpus[:1], Trust.MENTIONED, where)  # marks the fact as disputed
    elif whole := [gpu for gpu in listed.values() if not gpu.name.endswith("...")]:
        yield Claim("gpus", tuple(whole), Trust.PRINTED, page.origin(offset))
