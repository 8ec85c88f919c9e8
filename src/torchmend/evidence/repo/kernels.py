"""Where an extension launches kernels, and whether it selects the device and raises their errors."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from torchmend.evidence.repo.functions import Function, NativeFile
from torchmend.evidence.repo.native_source import closing
from torchmend.evidence.repo.texts import MOST_PLACES
from torchmend.model.source import EntryPoint, Launch

_GUARD = re.compile(r"(?:CUDA|Device|HIP|Stream)Guard|DEVICE_GUARD|(?:Set|Exchange)Device|\bset_device\s*\(")
_LAUNCHES = re.compile(r"<<\s?<|\b(?:cuda|cu)Launch\w*Kernel\w*\s*\(")
_LAUNCH = re.compile(r"<<\s?<[^;]{1,600}?>\s?>\s?>[\s\\]*\(")
_READS_ERROR = re.compile(r"cuda(?:GetLastError|PeekAtLastError|(?:Device|Stream|Thread)Synchronize)\s*\(")
_READS_LAST = re.compile(r"cuda(?:GetLast|PeekAtLast)Error")
_RAISES = re.compile(
    r"\bthrow\b|\b(?:exit|abort|\w*assert\w*|\w*check\w*|\w*errchk\w*|AT_ERROR|THError)\s*\("
    r"|\breturn\s+\w*(?:err|status|ret|result|false|0|-?1)\w*\s*;",
    re.IGNORECASE,
)
_PASSED_ON = re.compile(r"(?:\w\s*\(|\breturn)\s*$")
_NAMED_CHECK = re.compile(r"LAUNCH_CHECK|CHECK_\w{0,20}(?:LAUNCH|KERNEL|LAST)|getLastCudaError|POST_KERNEL")
_TENSOR = re.compile(r"(?<![\w<:])(?:(?:at|torch)::)?Tensor\b(?:\s+const)?[\s&]+(\w+)")
_TENSOR_LIST = re.compile(r"(?:(?<!<)\bstd::vector<(?:\w+::)?Tensor>|TensorList)(?:\s+const)?[\s&]+(\w+)")
_CALLED = re.compile(r"\b(\w+)\s*(?:<[^<>();{}]{0,200}>\s*)?\(")
_LABELS_AND_DIRECTIVES = re.compile(r"(?:\s*(?:(?:case\b(?:::|[^:;]){1,100}|default\s*):(?!:)|#[^\n]*\n))*")
_BRANCH = re.compile(r"\s*(?:(else|do)\b|(?:if|while)\b(?:\s*constexpr)?\s*\()")
_MARK = re.compile("[{};]")
_IS_CHECK = re.compile(r"\s*(?:\w*(?:CHECK|ASSERT)|$)")
_CUDA_SUFFIXES = (".cu", ".cuh")


class _Piece(NamedTuple):
    file: NativeFile
    function: Function

    @property
    def body(self) -> str:
        return self.file.body(self.function)


def _tensors(piece: _Piece) -> list[str]:
    """Returns the tensor parameters, or else the first item of each list of tensors that is read."""
    parameters = piece.function.parameters
    firsts = (f"{name}[0]" for name in _TENSOR_LIST.findall(parameters))
    return _TENSOR.findall(parameters) or [first for first in firsts if first in piece.body]


def _handling(code: str, start: int, before: str) -> Iterator[str]:
    """The rest of the statement that reads the error, and the next ones that name its variable."""
    variable = re.search(r"(\w+)\s*=\s*$", before)
    depth, begin = 0, start
    for mark in _MARK.finditer(code, start, start + 1000):
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if depth < 0:
            return
        if not depth and not code[mark.end() : mark.end() + 40].lstrip().startswith("else"):
            statement = code[begin : mark.end()]
            if begin == start or (variable and re.search(rf"\b{variable[1]}\b", statement)):
                yield statement
            begin = mark.end()


def _raises_error(code: str) -> bool:
    for read in _READS_ERROR.finditer(code):
        before = code[max(read.start() - 60, 0) : read.start()]
        if _PASSED_ON.search(before) and not re.search(r"(?:\bif|String)\s*\(\s*$", before):
            return True
        is_kept = not re.search(r"(?:^|[;{}])\s*$", before)
        if is_kept and any(map(_RAISES.search, _handling(code, read.end(), before))):
            return True
    return _NAMED_CHECK.search(code) is not None


def _check_of(tensor: str, body: str) -> re.Match[str] | None:
    """The test that `tensor` is on a GPU, up to its opening parenthesis."""
    return re.search(
        rf"\bCHECK_(?:CUDA|INPUT)\w*(?=\(\s*{tensor}\s*\))|\b(?:AT|TORCH)_(?:CHECK|ASSERTM?)\s*"
        rf"(?=\(\s*{tensor}(?:\.type\(\)|\.device\(\))?\.is_cuda\(\)\s*[,)])",
        body,
    )


def _on_card(tensors: Sequence[str], body: str) -> str:
    """Picks the first tensor that is not treated as a CPU tensor, since a guard on one does nothing."""

    def is_on_host(name: str) -> bool:
        own = rf"\b{re.escape(name)}"
        indexed = rf"{own}\.(?:data(?:_ptr)?<[\w: ]+>\(\)\s*\[|accessor<|(?:device\(\)\.)?is_cpu\(\))"
        is_checked = re.search(rf"{indexed}|CHECK_CPU\w*\(\s*{own}\b", body) is not None
        return is_checked or name.endswith(("_cpu", "_host"))

    return next((name for name in tensors if not is_on_host(name)), tensors[0])


def _after_opening(check: re.Match[str], body: str) -> int | None:
    """The end of the check's statement, if it always runs and nothing before it touches a GPU."""
    end = closing(body, check.end())
    semicolon = re.compile(r"\s*;").match(body, end) if end else None
    before = body[: check.start()]
    if not semicolon or re.search(r"[{#]|\b(?:if|for|while)\b|<<\s?<|[Ss]tream|[Hh]andle|cuda[A-Z:]", before):
        return None
    return semicolon.end() if all(_IS_CHECK.match(one) for one in before.split(";")[:-1]) else None


def _statement_start(code: str, position: int, floor: int) -> tuple[int, bool]:
    """Where the launch begins, and whether it is the unbraced body of an `if`, `else` or loop.

    The CUDA grammar misreads 32 of 555 such statements in real repositories, among them those that are
    the argument of a dispatch macro, so this goes by the punctuation.
    """
    begin = max(floor, position - 2000)
    begin += max(code[begin:position].rfind(mark) for mark in ";{}") + 1
    labels = _LABELS_AND_DIRECTIVES.match(code, begin, position)
    start, unbraced = labels.end() if labels else begin, False
    while keyword := _BRANCH.match(code, start):
        end = keyword.end() if keyword[1] else closing(code, keyword.end() - 1)
        if end is None or end > position:
            break
        start, unbraced = end, True
    depth = 0
    for at in range(start, position):  # the end of `for (...; ...; ...)`
        depth += {"(": 1, ")": -1}.get(code[at], 0)
        if depth < 0:
            start, unbraced, depth = at + 1, True, 0
    return position - len(code[start:position].lstrip()), unbraced


class Kernels:
    """The files of one extension, taken as a whole."""

    def __init__(self, files: Sequence[NativeFile]) -> None:
        self._files = files
        # Nothing is parsed for an extension that launches no kernel.
        parsed = files if any(_LAUNCHES.search(file.code) for file in files) else ()
        pieces = (_Piece(file, one) for file in parsed for one in (*file.functions, *file.macros))
        self._pieces = [piece for piece in pieces if not piece.function.on_device]

    @cached_property
    def _callers(self) -> dict[str, list[_Piece]]:
        callers = defaultdict(list)
        # A functor is handed over by its struct's name, and a template calls it.
        structs = {piece.function.owner for piece in self._pieces}
        for piece in self._pieces:
            named = structs.intersection(re.findall(r"\w+", piece.body))
            for name in sorted(named.union(_CALLED.findall(piece.body))):
                callers[name].append(piece)
        return callers

    @cached_property
    def _checkers(self) -> set[str]:
        """Macros and functions of the extension's own that launch nothing and raise the last error."""
        return {
            piece.function.name
            for piece in self._pieces
            if _raises_error(piece.body) and not _LAUNCHES.search(piece.body)
        }

    @property
    def guarded(self) -> bool:
        return any(_GUARD.search(file.code) for file in self._files)

    def _with_callers(self, pieces: Iterable[_Piece], *, to_tensors: bool) -> list[_Piece]:
        """Adds the callers. With `to_tensors`, only those in CUDA files once a function takes a tensor.

        A function that also takes a stream is too late to select the GPU, as its caller chose the stream.
        """
        found = dict.fromkeys(pieces)
        queue = list(found)
        for piece in queue:
            function = piece.function
            for caller in (*self._callers.get(function.name, ()), *self._callers.get(function.owner, ())):
                has_tensor = to_tensors and _tensors(piece) and "Stream" not in function.parameters
                if caller not in found and (not has_tensor or caller.file.path.suffix in _CUDA_SUFFIXES):
                    found[caller] = None
                    queue.append(caller)
        return queue

    def entries(self) -> Iterator[EntryPoint]:
        launching = (piece for piece in self._pieces if _LAUNCHES.search(piece.body))
        pieces = self._with_callers(launching, to_tensors=True)
        for piece in sorted(pieces, key=lambda one: (one.file.path, one.function.start)):
            if tensors := _tensors(piece):
                checks = {name: _check_of(re.escape(name), piece.body) for name in tensors}
                tensor = next((name for name in tensors if checks[name]), None) or _on_card(
                    tensors, piece.body
                )
                check, opened = checks[tensor], piece.function.opened
                end = _after_opening(check, piece.body) if check else None
                spot = piece.file.spot(piece.function.start, opened)
                yield EntryPoint(piece.function.name, spot, tensor, end and opened + end)

    def _checks(self, code: str) -> bool:
        return _raises_error(code) or bool(self._checkers & set(re.findall(r"\w+", code)))

    def _callers_check(self, piece: _Piece) -> bool:
        for caller in self._with_callers([piece], to_tensors=False)[1:50]:
            _, called, after = caller.body.partition(piece.function.name)
            if self._checks(after if called else caller.body):
                return True
        return False

    def unchecked(self) -> Iterator[Launch]:
        for piece in self._pieces:
            file, function = piece
            launches = list(_LAUNCH.finditer(file.code, function.opened, function.closed))
            is_unused = function.is_macro and function.name not in self._callers
            if not launches or is_unused or self._callers_check(piece):
                continue
            found, stop, printed = [], function.closed, False
            for launch in reversed(launches[-MOST_PLACES:]):
                end = closing(file.code, launch.end() - 1) or launch.end()
                after, stop = file.code[end:stop], end
                if self._checks(after):
                    break
                semicolon = re.match(r"\s*;", after)
                start, unbraced = _statement_start(file.code, launch.start(), function.opened)
                form: Literal["statement", "unbraced", "macro"] = "unbraced" if unbraced else "statement"
                is_entangled = re.search(r"#|\breturn\b", file.code[start : launch.start()])
                # The preprocessor may choose the body of an `if`, whose `else` then follows the directives.
                is_chosen = not unbraced and re.match(r"\s*;(?:\s*#[^\n]*\n)+\s*else\b", after)
                if not semicolon or function.is_macro or is_entangled or is_chosen:
                    form = "macro"
                spot = file.spot(start, end + (semicolon.end() if semicolon else 0))
                printed = printed or _READS_LAST.search(after) is not None
                found.append(Launch(spot, printed, form))
            yield from reversed(found)
