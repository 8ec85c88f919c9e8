"""One requirement, as pip, conda or Poetry spells it, or as a package's address shows it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from torchmend.model.span import Span, release
from torchmend.model.versions import cuda_of_tag, major_minor, numbers

_PACKAGES = {
    **{name: name for name in ("torch", "torchvision", "torchaudio", "mmcv", "mmcv-full", "python")},
    **dict.fromkeys(("pytorch", "pytorch-gpu"), "torch"),
    **dict.fromkeys(("cuda", "cudatoolkit", "cudatoolkit-dev", "cuda-toolkit", "pytorch-cuda"), "cuda"),
}
_CLAUSE = re.compile(
    r"(===?|~=|!=|<=|>=|[<>=^~])?\s*v?(\d{1,4}(?:\.\d{1,4}){0,3})(\.?[*x]\b|\.?\*)?[\w.+!]*", re.ASCII
)
_CUDA_TAG = re.compile(r"(?<![a-z])cu(?:da)?(80|9[012]|1[0-4]\d)(?![\d.]*\d)|cuda(\d\d?\.\d)", re.ASCII)
_FILE = re.compile(
    r"(?:^|[/\\])([a-z_-]+?)-(\d+\.\d[\w.]*)(?:(?:\+|%2b)[\w.]+)?-[^/\\]+\.(?:whl|tar\.bz2|conda)\b"
)
_CONDA = re.compile(
    r"(?:[\w./-]+::)?([a-z][a-z_-]*?)\s*(?:\s|(?=[=<>!~]))\s*([=<>!~]*\s*\d[^\s=]*(?:=\d[^\s=]*)*)?"
)


class Spec(NamedTuple):
    package: str
    span: Span
    optional: bool = False  # behind an environment marker


class Entry(NamedTuple):
    """One item of a list of requirements. It may also be an option, or nonsense."""

    line: int
    text: str  # as pip would take it, unless `is_conda`
    specs: tuple[Spec, ...] = ()  # what it says about torch, Python and CUDA
    group: str = ""  # the extra that it belongs to, if it is not always installed
    is_conda: bool = False


def package_named(name: str) -> str | None:
    """Our name for a package that bears on the choice of torch."""
    return _PACKAGES.get(name.lower().replace("_", "-"))


def _clause(operator: str, version: str, wildcard: bool, bare: str) -> Span:
    parts = numbers(version)
    operator = {"": bare, "===": "=="}.get(operator, operator)
    if operator == "=" or (operator == "==" and wildcard):
        return Span.starting_with(version)
    if operator == "!=" and wildcard:
        return Span()  # a span has no room for a missing series
    if operator in ("~=", "~", "^"):
        kept = {"~=": max(len(parts) - 1, 1), "~": 2, "^": 1 if parts[0] else 2}[operator]
        return Span(release(version), Span.starting_with(".".join(map(str, parts[:kept]))).below)
    return Span.compared(operator, version)


def span_of(clauses: str, bare: str = "=") -> Span:
    """Read `>=1.7,<1.9`. A version without an operator gets `bare`; conda's `=` matches by prefix."""
    alternatives = []
    for alternative in clauses.split("|"):
        span = Span()
        for operator, version, wildcard in _CLAUSE.findall(alternative):
            span &= _clause(operator, version, bool(wildcard), bare)
        if span != Span():
            alternatives.append(span)
    if len(alternatives) < 2:
        return alternatives[0] if alternatives else Span()
    lows, ends = [span.low for span in alternatives], [span.below for span in alternatives]
    return Span(
        min(filter(None, lows)) if all(lows) else None, max(filter(None, ends)) if all(ends) else None
    )


def cuda_in(text: str) -> Iterator[Spec]:
    """The CUDA version in a tag, an index address or a conda build string."""
    if match := _CUDA_TAG.search(text.lower().replace("%2b", "+")):
        yield Spec("cuda", Span.starting_with(major_minor(match[2] or cuda_of_tag(match[1]))))


def from_address(address: str) -> Iterator[Spec]:
    """Reads the versions in the file name of a wheel or a conda package."""
    match = _FILE.search(address.lower())
    if match and (package := package_named(match[1])):
        yield Spec(package, Span.starting_with(match[2]))
        if package == "torch":
            yield from cuda_in(address)
            if python := re.search(r"-cp(\d)(\d{1,2})-", address):
                yield Spec("python", Span.starting_with(f"{python[1]}.{python[2]}"))


def from_conda(text: str) -> Iterator[Spec]:
    """Reads `pytorch=1.7.0=py3.7_cuda10.2.89_0`, `pytorch::pytorch 1.7`, or a row of `conda list`."""
    text = re.sub(r"\s*,\s*", ",", text.strip().lower()) + " "
    if "/" in text and (specs := list(from_address(text))):
        yield from specs
    elif re.fullmatch(r"cuda\d{2,3} ", text):
        yield from cuda_in(text)
    elif (match := _CONDA.match(text)) and (package := package_named(match[1])):
        clauses = re.sub(r"(?<=[\d*])=.*", "", match[2] or "")
        yield Spec(package, span_of(clauses))
        if package == "torch":
            yield from cuda_in(text[match.end(1) :])


def from_pip(text: str) -> Iterator[Spec]:
    """Reads a requirement or an address. People mix pip and conda up, so conda's form is tried too."""
    name = re.match(r"[\w.-]*", text := text.strip())
    if name is None or not package_named(name[0]):
        yield from from_address(text) if re.search(r"\.(?:whl|bz2|conda)\b", text) else from_conda(text)
        return
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError):
        yield from from_conda(text)
        return
    package = _PACKAGES[requirement.name.lower().replace("_", "-")]
    if requirement.url:
        yield from list(from_address(requirement.url)) or [Spec(package, Span())]
        return
    # `python==3.8` is never meant as 3.8.0.
    clauses = str(requirement.specifier).replace("==", "=" if package in ("python", "cuda") else "==")
    yield Spec(package, span_of(clauses), requirement.marker is not None)
    if package == "torch":
        yield from cuda_in(clauses)
