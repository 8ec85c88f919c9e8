"""Finds removed APIs in C++ and CUDA source, and works out what takes their place."""

import re
from collections.abc import Callable, Iterator, Set
from functools import cache

from torchmend.evidence.repo.mentions import blas, checks
from torchmend.evidence.repo.mentions.cpp import CppFile
from torchmend.evidence.repo.mentions.mention import mention_of
from torchmend.evidence.repo.texts import File
from torchmend.knowledge.libraries import all_changes
from torchmend.knowledge.libraries.schema import Change
from torchmend.model.source import Mend, Mention, Splice

_Porter = Callable[[CppFile, re.Match[str]], Mend | None]

_CONTEXT = "#include <ATen/cuda/CUDAContext.h>"
_ALLOCATOR = "#include <c10/cuda/CUDACachingAllocator.h>"
_STATE = re.compile(
    r"(?:(?:extern|static)\s+)?(?:THCState\s*\*|auto\s*\*?)\s*(\w+)\s*"
    r"(?:=\s*(?:\w+::)?globalContext\(\)\s*\.\s*(?:lazyInitCUDA|getTHCState|thc_state)(?:\(\)|\.get\(\))?\s*)?;"
)
_FLOATING = re.compile(r"\d*\.\d*f?$|\(\s*(?:float|double)\s*\)|(?:static_cast<)?(?:float|double)\b")
_TYPE_OF = re.compile(r"(.+?)(\.|->)\s*type\(\)", re.DOTALL)


def _renamed(new: str, *needs: str) -> _Porter:
    return lambda _, match: Mend((Splice(match.start(), match.end(), new),), needs)


def _without_state(new: str, *needs: str) -> _Porter:
    def port(file: CppFile, match: re.Match[str]) -> Mend | None:
        call = file.call_at(match.start(), match.end())
        if not call or not call.spans:
            return None
        rest = call.spans[1][0] if call.spans[1:] else call.end - 1
        return Mend((Splice(match.start(), rest, new + "("),), needs)

    return port


def _stream(file: CppFile, match: re.Match[str]) -> Mend | None:
    """THC gave a plain `cudaStream_t`, which matters to `auto`, a cast or a template."""
    call = file.call_at(match.start(), match.end())
    mend = _without_state("at::cuda::getCurrentCUDAStream", _CONTEXT)(file, match)
    if not call or not mend:
        return None
    return mend._replace(splices=(*mend.splices, Splice(call.end - 1, call.end, ").stream()")))


def _on_integers(new: str) -> _Porter:
    """THC's templates also took floating-point numbers, and ATen's do not."""

    def port(file: CppFile, match: re.Match[str]) -> Mend | None:
        is_templated = re.compile(r"\s*<\s*(?:float|double)\b").match(file.code, match.end())
        call = file.call_at(match.start(), match.end())
        if is_templated or (call and any(map(_FLOATING.match, call.arguments))):
            return None
        return _renamed(new, "#include <ATen/ceil_div.h>")(file, match)

    return port


def _state(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Removes a `THCState` variable, if every use of it is an argument of a call that is ported too."""
    start = max(file.code.rfind(mark, 0, match.start()) for mark in ";{}\n") + 1
    start += len(file.code[start : match.end()]) - len(file.code[start : match.end()].lstrip())
    declared = _STATE.match(file.code, start)
    if not declared:
        return None
    code = _STATE.sub(lambda other: " " * len(other[0]), file.code)
    for use in re.finditer(rf"(?:(\w+)\s*\(\s*)?(?<![\w.>]){declared[1]}\b", code):
        if not use[1] or not _mend_at(file, use.start()):
            return None
    return Mend((file.removal(declared.start(), declared.end()),))


def _header(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Replaces the first TH header with ATen's, unless the file needs more of TH than can be ported."""
    for use, other in _matches(file):
        if other[0].startswith("TH") and not _mend(file, use, other):
            return None
    new = _CONTEXT if "THC/" in match[0] else "#include <ATen/ATen.h>"
    header = re.compile(rf'#\s*include\s*[<"]{re.escape(new[10:-1])}')
    if header.search(file.live, 0, match.start()) and "#if" not in file.live[: match.start()]:
        return Mend((file.removal(match.start(), match.end()),))
    return Mend((Splice(match.start(), match.end(), new),))


def _dispatch(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Ports `type()` to `scalar_type()`, unless it is the argument of a nested call that may need it."""
    if match[0].count("(") > match[0].count(")") + 1:
        return None
    start = match.start() + match[0].rindex("type")
    return Mend((Splice(start, start, "scalar_"),))


def _with_half(file: CppFile, match: re.Match[str]) -> Mend | None:
    call = file.call_at(match.start(), match.end())
    return call and Mend((Splice(match.start(), call.opened, "AT_DISPATCH_ALL_TYPES_AND(at::kHalf, "),))


def _options(old: str) -> str | None:
    if of_tensor := _TYPE_OF.fullmatch(old):
        return f"{of_tensor[1]}{of_tensor[2]}options()"
    if backend := re.fullmatch(r"(?:\w+::)?(CUDA|CPU)\((.+)\)", old, re.DOTALL):
        return f"at::device(at::k{backend[1]}).dtype({backend[2]})"
    return None


def _factory(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Old factories took the type as their first argument, and today's take options as their last."""
    call = file.call_at(match.start(), match.start() + len(match[0].partition("(")[0].rstrip()))
    if not call or len(call.spans) != 2 or not (options := _options(call.arguments[0])):
        return None
    return Mend((Splice(call.spans[0][0], call.spans[1][1], f"{call.arguments[1]}, {options}"),))


def _type_factory(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Ports `x.type().zeros(sizes)` and its like."""
    tensor, name = re.split(r"\s*\.\s*type\(\)\s*\.\s*", match[0])
    call = file.call_at(match.start(), match.end())
    if not call or len(call.spans) > 1 or file.code[max(match.start() - 1, 0)] in ".>":
        return None
    sizes = call.arguments[0] if call.spans else "{0}"
    new = f"at::{'empty' if name == 'tensor' else name}({sizes}, {tensor}.options())"
    return Mend((Splice(match.start(), call.end, new),))


def _byte_masks(file: CppFile) -> Iterator[Splice]:
    """Masks that were made as bytes, where they are used as masks."""
    if "masked_" not in file.code:
        return
    names = set(re.findall(r"\b(\w+)\s*=[^;=]{0,300}?\bk(?:Byte|UInt8)\b", file.code))
    for use in re.finditer(
        r"(\.|->)masked_(?:fill|scatter|select)_?\b|\bmasked_select(?:_out)?\b", file.code
    ):
        call, at = file.call_at(use.start(), use.end()), 0 if use[1] else -1
        if call and call.spans and call.arguments[at] in names:
            yield Splice(*call.spans[at], f"{call.arguments[at]}.to(at::kBool)")


def _unended_assertions(file: CppFile) -> Iterator[Splice]:
    """These macros were blocks, and are now statements. One inside a macro gets its `;` from the caller."""
    for name in re.finditer(r"^[ \t]*AT_(?:ASSERTM?|ERROR)\b", file.code, re.MULTILINE):
        call = file.call_at(name.start(), name.end())
        in_macro = file.code[max(name.start() - 3, 0) : name.start()].rstrip().endswith("\\")
        if call and not in_macro and re.compile(r"\s*[\w}]").match(file.code, call.end):
            yield Splice(call.end - 1, call.end, ");")


_IDIOMS = {"byte_mask": _byte_masks, "unended_assertion": _unended_assertions}
_PORTERS: dict[str, _Porter] = {
    "header": _header,
    "state": _state,
    "dispatch": _dispatch,
    "with_half": _with_half,
    "factory": _factory,
    "type_factory": _type_factory,
    "argument_check": checks.argument_check,
    "error": checks.error,
    "cublas": blas.cublas,
    "aten_blas": blas.aten,
    "check": _renamed("TORCH_CHECK"),
    "warn": checks.warning,
    "assertion": checks.assertion,
    "cuda_check": _renamed("C10_CUDA_CHECK", "#include <c10/cuda/CUDAException.h>"),
    "ceil_div": _on_integers("at::ceil_div"),
    "round_up": _on_integers("at::round_up"),
    "context_stream": _renamed("at::cuda::getCurrentCUDAStream", _CONTEXT),
    "stream": _stream,
    "properties": _without_state("at::cuda::getCurrentDeviceProperties", _CONTEXT),
    "blas_handle": _without_state("at::cuda::getCurrentCUDABlasHandle", _CONTEXT),
    "allocate": _without_state("c10::cuda::CUDACachingAllocator::raw_alloc", _ALLOCATOR),
    "free": _without_state("c10::cuda::CUDACachingAllocator::raw_delete", _ALLOCATOR),
}


@cache
def _patterns() -> dict[Change, re.Pattern[str]]:
    return {use: re.compile(use.native) for use in all_changes() if use.native}


def _matches(file: CppFile) -> Iterator[tuple[Change, re.Match[str]]]:
    """Of the changes that match the same words, the first."""
    taken = set()
    for use, pattern in _patterns().items():
        code = file.live if use.native.startswith("#") else file.code
        for match in pattern.finditer(code):
            before = code[match.start() - 1 : match.start()]
            in_header_name = code.endswith(("TH/", "THC/"), 0, match.start())
            if match.span() not in taken and not (before.isalnum() or before == "_" or in_header_name):
                taken.add(match.span())
                yield use, match


def _mend(file: CppFile, use: Change, match: re.Match[str]) -> Mend | None:
    """ATen is C++, so C has nothing to be ported to. torch compiles a `.c` file as C++ too."""
    is_c = file.path.suffix == ".c" and "::" not in file.code
    return _PORTERS[use.port](file, match) if use.port and not is_c else None


def _mend_at(file: CppFile, offset: int) -> Mend | None:
    for use, pattern in _patterns().items():
        if use.port != "state" and (match := pattern.match(file.code, offset)):
            return _mend(file, use, match)
    return None


def own_names(text: str) -> set[str]:
    """Macros, functions and types that a file defines in place of torch's."""
    defined = r"#[ \t]*define[ \t]+(\w+)|(?:struct|class|using)\s+(TH\w+)\s*[{=:]"
    function = r"[\w*&>]\s+(TH\w+)\s*\([^;{}()]{0,400}\)\s*\{"
    return {name for names in re.findall(f"{defined}|{function}", text) for name in names if name}


def native_mentions(source: File, defined: Set[str]) -> Iterator[Mention]:
    """`defined` holds the names that the repository supplies itself."""
    if not re.search(r"TH[A-Z/a-z]|AT_|at::|torch", source.text):
        return
    file = CppFile(source)
    for use, match in _matches(file):
        if match[0] not in defined:
            name = match[0] if match[0].isidentifier() and use.port else use.api
            if header := re.search(r"THC?/[\w./-]+", match[0]):
                name = header[0]
            yield mention_of(use, file.spot(match.start(), match.end()), _mend(file, use, match), name=name)
    for use in all_changes():
        for splice in _IDIOMS[use.native_idiom](file) if use.native_idiom else ():
            yield mention_of(use, file.spot(splice.start, splice.end), Mend((splice,)))
