"""Ports the matrix products of TH and THC, which follow BLAS's order of arguments and are column-major."""

import re
from collections.abc import Iterable, Iterator

from torchmend.evidence.repo.mentions.cpp import Call, CppFile, is_pure, operand
from torchmend.model.source import SIDE_EFFECT, Mend, Splice

_ARGUMENTS = {"gemm": 13, "gemv": 11, "gemmBatched": 14, "gemmStridedBatched": 17}
_SCALARS = {"gemm": (5, 10), "gemv": (3, 8), "gemmBatched": (5, 10), "gemmStridedBatched": (5, 12)}
_LEADS = {"gemm": (7, 9, 12), "gemmBatched": (7, 9, 12), "gemmStridedBatched": (7, 10, 14)}


def _transposes(flag: str) -> bool | None:
    return {"'n'": False, "'t'": True}.get(flag.lower())


def _shapes(routine: str, values: list[str]) -> Iterator[tuple[int, str, str]]:
    """For each matrix as it is stored: the place of its leading dimension, its rows and its columns."""

    def chosen(flag: str, plain: str, transposed: str) -> str:
        if (transposes := _transposes(flag)) is None:
            return f"(({operand(flag)} | 32) == 'n' ? {plain} : {transposed})"
        return transposed if transposes else plain

    if routine == "gemv":
        yield 5, values[1], values[2]
        return
    (m, n, k), (lda, ldb, ldc) = values[2:5], _LEADS[routine]
    yield lda, chosen(values[0], m, k), chosen(values[0], k, m)
    yield ldb, chosen(values[1], k, n), chosen(values[1], n, k)
    yield ldc, m, n


def _leads(routine: str, values: list[str]) -> dict[int, str]:
    """THC ignored the leading dimension of a single column, and cuBLAS refuses one that is too small."""
    return {
        at: rows if columns == "1" else f"{operand(columns)} == 1 ? {rows} : {values[at]}"
        for at, rows, columns in _shapes(routine, values)
        if values[at] != rows and not (columns.isdecimal() and int(columns) > 1)
    }


def _risk(repeated: Iterable[str]) -> str:
    return "" if all(map(is_pure, repeated)) else SIDE_EFFECT


def cublas(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Calls the cuBLAS routine that THC called, which takes its two factors by address."""
    call = file.call_at(match.start(), match.end())
    name = re.fullmatch(r"THCudaBlas_([SD])(\w+)", match[0])
    if not call or not name or len(call.arguments) != _ARGUMENTS.get(name[2], 0) + 1:
        return None
    values, (alpha, beta) = call.arguments[1:], _SCALARS[name[2]]
    cast = "float" if name[1] == "S" else "double"
    factors = f"const {cast} factors_[] = {{{cast}({values[alpha]}), {cast}({values[beta]})}};"
    changed = {-1: "at::cuda::getCurrentCUDABlasHandle()", alpha: "&factors_[0]", beta: "&factors_[1]"}
    for at in range(1 if name[2] == "gemv" else 2):
        if (transposes := _transposes(values[at])) is None:
            changed[at] = f"(({operand(values[at])} | 32) == 'n' ? CUBLAS_OP_N : CUBLAS_OP_T)"
        else:
            changed[at] = "CUBLAS_OP_T" if transposes else "CUBLAS_OP_N"
    changed |= (leads := _leads(name[2], values))
    return Mend(
        (
            Splice(
                match.start(), match.end(), f"[&] {{ {factors} TORCH_CUDABLAS_CHECK(cublas{name[1]}{name[2]}"
            ),
            *(Splice(*call.spans[at + 1], text) for at, text in changed.items()),
            Splice(call.end - 1, call.end, ")); }()"),
        ),
        ("#include <ATen/cuda/CUDAContext.h>", "#include <ATen/cuda/Exceptions.h>"),
        _risk(leads.values()),
    )


def aten(file: CppFile, match: re.Match[str]) -> Mend | None:
    """Ports a call of BLAS to `addmm_` or `addmv_` on views of the same memory."""
    call = file.call_at(match.start(), match.end())
    name = re.fullmatch(r"TH(Float|Double)Blas_(gem[mv])", match[0])
    if not call or not name or len(call.arguments) != _ARGUMENTS[name[2]]:
        return None
    if None in (flags := [_transposes(flag) for flag in call.arguments[: 1 + (name[2] == "gemm")]]):
        return None

    def view(data: str, sizes: list[str], strides: list[str]) -> str:
        shape = ", ".join("{" + ", ".join(numbers) + "}" for numbers in (sizes, strides))
        return f"at::from_blob((void*){operand(data)}, {shape}, at::k{name[1]})"

    def matrix(data: str, rows: str, columns: str, lead: str, transposed: bool | None) -> str:
        return view(data, [rows, columns], [lead, "1"] if transposed else ["1", lead])

    if name[2] == "gemm":
        m, n, k, alpha, a, lda, b, ldb, beta, c, ldc = call.arguments[2:]
        result = matrix(c, m, n, ldc, False) + ".addmm_"
        factors = [matrix(a, m, k, lda, flags[0]), matrix(b, k, n, ldb, flags[1])]
    else:
        m, n, alpha, a, lda, x, incx, beta, y, incy = call.arguments[1:]
        rows, columns = (n, m) if flags[0] else (m, n)
        result = view(y, [rows], [incy]) + ".addmv_"
        factors = [matrix(a, rows, columns, lda, flags[0]), view(x, [columns], [incx])]
    splice = _laid_out(file, call, result, [*factors, f"{beta}, {alpha}"])
    return Mend((splice,), ("#include <ATen/ATen.h>",), _risk([m, n, k] if name[2] == "gemm" else [m, n]))


def _laid_out(file: CppFile, call: Call, callee: str, arguments: list[str]) -> Splice:
    line_start = file.text.rfind("\n", 0, call.start) + 1
    before = file.text[line_start : call.start]
    in_macro = "#" in before or file.text.endswith("\\\n", 0, line_start)
    gap = " " if in_macro else "\n" + before[: len(before) - len(before.lstrip())] + "    "
    return Splice(call.start, call.end, f"{callee}({gap}{(',' + gap).join(arguments)})")
