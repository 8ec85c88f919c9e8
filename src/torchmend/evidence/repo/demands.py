"""The releases and the GPUs that a repository says it cannot do without."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from torchmend.evidence.repo.assertions import asserted_ranges
from torchmend.evidence.repo.mentions import own_packages
from torchmend.evidence.repo.pins import read_pins
from torchmend.evidence.repo.python_source import PythonSource
from torchmend.evidence.repo.texts import File, Texts, is_aside, is_test
from torchmend.model.findings import Location
from torchmend.model.plan import Standing
from torchmend.model.source import Demand
from torchmend.model.span import Span, release
from torchmend.model.spot import Spot

_REQUIREMENTS = PurePosixPath("requirements.txt")
_MANIFESTS = (_REQUIREMENTS, *map(PurePosixPath, ("pyproject.toml", "setup.py", "setup.cfg")))
_REQUIRES_FLASH = re.compile(r"(?im)^flash[-_]attn(?![\w-]| *(?:==|~=|<=?) *[01]\.| *< *2|.*;)")
_IMPORTS_FLASH = re.compile(r"(?m)^(?:from|import) flash_attn\b")
_LISTS_RELEASES = re.compile(
    r"if (?!not )([^\n]{0,80}torch\.__version__[^\n]{0,200}):\n[ \t]+return\b[^\n]*\n"
    r"[ \t]+(?:warnings\.warn|print|\w+\.warning)\([^\n]{0,200}(?:not supported|[uU]nsupported)"
)


def asserted(texts: Texts) -> Iterator[Demand]:
    """Finds the versions that a package asserts when it is imported or built."""
    own = own_packages(texts)
    for path, file in texts.of_kind("python").items():
        if path.name in ("__init__.py", "setup.py") and not is_test(path):
            for package, span, line in asserted_ranges(PythonSource(file.text)):
                if package not in own:
                    yield Demand(package, span, Location(str(path), line), "asserted")


def listed(texts: Texts) -> Iterator[Demand]:
    """Finds tests for certain releases of torch, after which the code warns that no other is supported."""
    for path, file in texts.of_kind("python").items():
        test = "__version__" in file.text and not is_aside(path) and _LISTS_RELEASES.search(file.text)
        named = re.findall(r"""['"](\d\.\d\d?)\.?['"]""", test[1]) if test else []
        if test and named and "startswith" in test[1]:
            span = Span(min(map(release, named)), Span.starting_with(max(named, key=release)).below)
            yield Demand("torch", span, file.spot(*test.span()).location, "listed")


def floors(texts: Texts) -> Iterator[Demand]:
    """Finds the lowest declared releases. An exact pin or a ceiling says only what the authors tried."""
    for pin in read_pins(texts.tree, [path for path in _MANIFESTS if path in texts.tree.files]):
        is_floor = pin.standing is Standing.DECLARED and pin.span.low and not pin.span.series
        if is_floor and pin.package in ("python", "torch", "torchvision", "torchaudio"):
            yield Demand(pin.package, Span(low=pin.span.low), pin.location, "declared")


def flash_attention(texts: Texts) -> Spot | None:
    listed = texts.tree.read(_REQUIREMENTS) if _REQUIREMENTS in texts.tree.files else None
    if listed and (line := _REQUIRES_FLASH.search(listed)):
        return File(_REQUIREMENTS, listed).spot(*line.span())
    for path, file in texts.of_kind("python").items():
        if "flash_attn" in file.text and not is_aside(path) and (line := _IMPORTS_FLASH.search(file.text)):
            return file.spot(*line.span())
    return None
