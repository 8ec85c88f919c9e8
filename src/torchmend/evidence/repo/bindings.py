"""The functions that a repository's C++ hands to Python through pybind11, with their parameters."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PurePosixPath

from torchmend.evidence.repo.native_source import unconditional

_MODULE = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(\w+)")
_EXPORT = re.compile(
    r'\.\s*def\s*\(\s*"(\w+)"\s*,\s*(?:(?:torch::)?wrap_pybind_function\s*\(\s*)?&?\s*(?:\w+::)*(\w*)'
)
_KINDS = {
    "Tensor": "T",
    "int": "i",
    "int32_t": "i",
    "int64_t": "i",
    "long": "i",
    "size_t": "i",
    "float": "f",
    "double": "f",
    "bool": "b",
}
_PARAMETER = re.compile(r"\s*(?:const\s+)?(?:\w+::)*(\w+)(?:\s+const\b)?[\s&]*(\w*)\s*")


@dataclass(frozen=True)
class Signature:
    kinds: str  # a letter for each parameter: T for a tensor, i, f and b for numbers, ? for any other
    words: str  # the C++ function's name and then its parameters', in lower case


def _signature(function: str, parameters: str) -> Signature:
    found = [_PARAMETER.fullmatch(one) for one in parameters.split(",")] if parameters.strip() else []
    kinds = "".join(_KINDS.get(one[1], "?") if one else "?" for one in found)
    return Signature(kinds, " ".join([function, *(one[2] for one in found if one)]).lower())


def shared_depth(one: PurePosixPath, other: PurePosixPath) -> int:
    """How many folders lie above both."""
    return len(set(one.parents) & set(other.parents))


class Binding:
    """A file that defines a Python module."""

    def __init__(self, path: PurePosixPath, code: str, sources: "NativeSources") -> None:
        self.path, self._sources = path, sources
        self.module_names: list[str] = _MODULE.findall(code)
        self.exports: dict[str, str] = dict(_EXPORT.findall(code))  # the C++ name of each Python name

    def signature(self, name: str) -> Signature | None:
        return self._sources.signature(self.exports[name], self.path)

    @cached_property
    def kernels(self) -> str:
        """The code in and below its folder, with no comments or white space."""
        return "".join("".join(code.split()) for code in self._sources.under(self.path.parent))


class NativeSources:
    def __init__(self, texts: Mapping[PurePosixPath, str]) -> None:
        self._texts = texts
        self._code = cache(lambda path: unconditional(texts[path], dead_only=True))

    def bindings(self) -> list[Binding]:
        paths = sorted(path for path, text in self._texts.items() if "PYBIND11_MODULE" in text)
        return [Binding(path, self._code(path), self) for path in paths]

    def under(self, folder: PurePosixPath) -> Iterator[str]:
        return (self._code(path) for path in sorted(self._texts) if folder in path.parents)

    def signature(self, function: str, near: PurePosixPath) -> Signature | None:
        """By the declaration nearest to that file. None for a lambda, or a function from elsewhere."""
        if not function:
            return None
        pattern = re.compile(rf"(\w+|>)[\s&*]+(?:\w+::)*{function}\s*\(([^()]*)\)\s*[{{;]")
        paths = [path for path, text in self._texts.items() if function in text]
        for path in sorted(paths, key=lambda one: (one != near, -shared_depth(one, near), one)):
            for before, parameters in pattern.findall(self._code(path)):
                if before not in ("return", "else"):
                    return _signature(function, parameters)
        return None
