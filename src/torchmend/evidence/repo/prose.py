"""Versions in READMEs and guides: in their install commands, and in their sentences."""

import re
import unicodedata
from collections.abc import Iterator

from torchmend.evidence.repo.commands import logical_lines, specs_in_commands
from torchmend.evidence.repo.specs import Spec, package_named, span_of
from torchmend.model.span import Span, release

_VERSION = r"\d{1,2}\.\d{1,2}(?:\.\d{1,3})?"
_MENTION = re.compile(
    r"(?<![a-z0-9_./-])(pytorch|torch|torchvision|python|cuda(?:toolkit)?|mmcv(?:-full)?)"
    r"[ \t(\[|]{0,12}(?:version|的?版本)?[ \t]{0,2}(?:is|为|是|:)?[ \t|]{0,12}([<>=]=?|≥|≤)?[ \t]{0,2}v?"
    rf"({_VERSION})(?!\d|\.\d|%)(?:\.[x*])?"
    rf"(?:[ \t]?(?:~|-|–|to)[ \t]?({_VERSION})(?!\d)"
    r"|(\+(?![a-z])|\)? \(?(?:or|and) (?:later|newer|above|higher|greater|up)|\s?[及或]?(?:以上|更高))"
    rf"|,[ \t]?(<=?[ \t]?{_VERSION}))?"
)
_ADDRESS_OR_NAME = re.compile(r"\]\([^()\s]{0,500}\)|<?https?://\S+|(?: -n| --name| activate) \S+")
_NOT_WHAT_THEY_RAN = re.compile(r"\b(?:not|n't|no longer|except|bug|deprecated)\b|n't\b|不支持|不兼容|不能")
_IT_FAILS_WITH = re.compile(r"(?:not|n't) (?:work|run|build|compile) (?:with|on) (?:the )?v?\d")
_WANTED_BEFORE = re.compile(r"(?:at least|minimum(?: of)?|至少)\s*$")


def _mentions(line: str) -> Iterator[Spec]:
    line = re.sub(r"[*`]", "", _ADDRESS_OR_NAME.sub("", line)).lower()
    sentences = re.split(r"[.;!]\s|。", line)
    refused = [one for text in sentences if _IT_FAILS_WITH.search(text) for one in re.findall(_VERSION, text)]
    for sentence in sentences:
        if _NOT_WHAT_THEY_RAN.search(sentence):
            continue
        for match in _MENTION.finditer(sentence):
            name, operator, version, up_to, or_later, ceiling = match.groups()
            operator = {"≥": ">=", "≤": "<=", "==": "=", None: "="}.get(operator, operator)
            if or_later or _WANTED_BEFORE.search(sentence[max(match.start() - 15, 0) : match.start()]):
                operator = ">="
            span = span_of(f"{operator}{version},{ceiling or ''}")
            if up_to and release(up_to) > release(version):
                span = Span(release(version), Span.starting_with(up_to).below)
            elif version in refused:  # they ran a nightly build, so take the next release
                span = Span(low=Span.starting_with(version).below)
            yield Spec(package_named(name) or name, span)


def document_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines as a reader sees them."""
    # NFKC undoes no-break spaces and full-width signs, which editors and input methods leave behind.
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("“”‘’", "\"\"''"))
    text = text.replace("&gt;", ">").replace("&lt;", "<").replace("&nbsp;", " ")
    text = re.sub(r"(?s)<!--(?:(?!<!--).){0,5000}?-->", lambda m: "\n" * m[0].count("\n"), text)
    return logical_lines(text)


def document_specs(text: str) -> Iterator[tuple[int, Spec, bool]]:
    """Each version with its line, and whether it stands in a command or is as firm as one."""
    for number, line in document_lines(text):
        found = list(specs_in_commands(line))
        # A command that is commented out is an alternative, not the recipe.
        yield from ((number, spec, not line.lstrip().startswith("#")) for spec in found)
        named = {spec.package for spec in found if spec.span != Span()}
        is_firm = _IT_FAILS_WITH.search(re.sub(r"[*`]", "", line)) is not None
        yield from ((number, spec, is_firm) for spec in _mentions(line) if spec.package not in named)
