"""Awkward uses of each C++ API that `fix` edits, and the program that runs them all.

Nothing here needs a GPU. What would need one is compared by its type, and cuBLAS is played by the host.
"""

from typing import NamedTuple

_HEADERS = (
    "#include <ATen/ATen.h>\n#include <TH/TH.h>\n#include <THC/THC.h>\n#include <THC/THCNumerics.cuh>\n"
)
_OLD_HEADERS = "#include <TH/TH.h>\n#include <THC/THC.h>\n#include <ATen/cuda/CUDAContext.h>\n"


class Case(NamedTuple):
    """The body of a function. After `fix`, it must show what it showed on torch 1.4."""

    source: str
    waits: bool = False  # no edit would be exact, so none is made without --unsafe
    stand_in: str = ""  # runs in place of the source, where that needs a GPU or a torch before 1.4

    def text(self, old: bool = False) -> str:
        body = self.stand_in if old and self.stand_in else self.source
        headers = _OLD_HEADERS if old else "" if self.waits else _HEADERS
        return f"{headers}void CASE() {{\n{body}\n}}\n"


def on_gpu(setup: str, *calls: str, **options) -> Case:
    """THC's products took the arguments of TH's, and mended the same leading dimensions."""
    lines = [f"{{ {setup} {call}; show(c); }}" for call in calls]
    host = "\n".join(lines).replace("THCudaBlas_S", "THFloatBlas_").replace("THCudaBlas_D", "THDoubleBlas_")
    return Case(
        "extern THCState *state;\n" + "\n".join(lines), stand_in=host.replace("(state, ", "("), **options
    )


_FLOATS = "auto a = seeded(24), b = seeded(24), c = seeded(24); float *A = a.data_ptr<float>(), *B = b.data_ptr<float>(), *C = c.data_ptr<float>(); long m = 2, n = 3, k = 4; char t = 'T';"
_DOUBLES = _FLOATS.replace("seeded(24)", "seeded(24).to(at::kDouble)").replace("float", "double")
_BATCHES = "for (int i = 0; i < 2; i++) THFloatBlas_gemm('t', 'n', m, n, k, 2, A + 8 * i, k, B + 12 * i, k, 1, C + 6 * i, m);"

CASES = {
    "error": Case('fails([] { THError("<plain>"); });\nfails([] { const char *text = "<named>"; THError(text); });'),
    "error-integers": Case('fails([] { int8_t small = 65; long big = 1L << 40; THError("<%d and %ld of %s, " "%c%i %zu>", small, big, "all", 66, small > 0 ? 1 : 2, sizeof big); });'),
    "error-percent": Case(r'fails([] { THError("<100%% \"sure\"\x21>"); });' '\n' r'fails([] { THError("<%d%%>", 1 << 2); });'),
    "error-floats": Case('fails([] { THError("<%f %.2e %5d|%-4s|%x %*d>", 0.5, 1234.5, 3, "a", 255, 3, 1); });'),
    "error-named-format": Case('fails([] { const char *format = "<%d>"; THError(format, 3); });\nfails([] { THError("<%" PRId64 ">", int64_t(3)); });'),
    "error-in-macro": Case('#define STOP(...) THError(__VA_ARGS__)\n#define STOP_AT(x) \\\n  THError("<" #x " is %d>", x)\nint n = 2;\nfails([&] { if (n) STOP("<%d>", n); else show(0); });\nfails([&] { STOP_AT(n + 1); });'),
    "error-before-else": Case('for (int n : {0, 1}) fails([&] { if (n) THError("<one>"); else show(n); });'),
    "error-in-expression": Case('for (int n : {0, 1}) fails([&] { n ? THError("<one>") : show(n); });'),
    "argument-check": Case('for (int n : {0, 1}) fails([&] { THArgCheck(n > 0 || n < 0, 2, "<got %d, not %s>", n, n ? "a" : "b"); });'),
    "argument-check-before-else": Case('for (int n : {0, 1, 2}) fails([&] { if (n) THArgCheck(n == 1, 1, "<two>"); else show(n); });'),
    "argument-check-side-effect": Case('int n = 0;\nTHArgCheck(true, 1, "%d", n++);\nshow(n);', waits=True),
    "assertion": Case('int n = 0;\nfails([&] { THAssert(n++); });\nfails([&] { THAssert(n & 1); });\nshow(n);'),
    "assertion-message": Case('for (int n : {0, 1, 2}) fails([&] { if (n) THAssertMsg(n == 1, "<%d is %s>", n, "big"); else THAssert(n); });'),
    "check": Case('for (int n : {0, 1}) fails([&] { AT_CHECK(n, "<%d ", n, " ", 0.5, ">"); });'),
    "warn": Case('int n = 0;\nAT_WARN("n is ", n++);\nshow(n);'),
    "warn-before-else": Case('for (int n : {0, 1}) { if (n) AT_WARN("one"); else show(n); }', stand_in="show(0);"),
    "unended-assertion": Case('int n = 0;\nAT_ASSERT(++n)\nAT_ASSERTM(++n, "a")\nshow(n);', stand_in="show(2);"),
    "cuda-check": Case("for (int n : {0, 1}) fails([&] { if (n) THCudaCheck(cudaError_t(n)); else show(n); });"),
    "ceil-div": Case("int n = 0;\nfor (int a : {-9, -1, 0, 1, 8, 9}) { show(2 * THCCeilDiv(a + n++, 4)); show(THCRoundUp(a, 4)); }\nshow(THCCeilDiv<long>(1L << 40, 3));"),
    "ceil-div-floats": Case("show(THCCeilDiv(7.0f, 2.0f));\nshow(THCRoundUp((float)7, (float)2));", waits=True),
    "dispatch": Case('for (auto type : {at::kFloat, at::kDouble, at::kInt, at::kHalf}) {\n  auto x = seeded(2).to(type);\n  auto *p = &x;\n  fails([&] { AT_DISPATCH_FLOATING_TYPES(p->type(), "f", [&] { show(sizeof(scalar_t)); }); });\n'
                     '  fails([&] { AT_DISPATCH_ALL_TYPES_AND_HALF(x.type(), "f", [&] { show(sizeof(scalar_t)); }); });\n}'),
    "factories": Case(
        "auto x = seeded(2).to(at::kDouble);\nshow(at::zeros(x.type(), {2, 0}));\nshow(at::ones(at::CPU(at::kLong), {3}));\nshow(x.type().ones({2}));\nauto y = x.type().tensor();\nshow(y);\nshow(at::ones(x.type(), x.sizes()));",
        stand_in="show(at::zeros({2, 0}, at::kDouble));\nshow(at::ones({3}, at::kLong));\nshow(at::ones({2}, at::kDouble));\nshow(at::zeros({0}, at::kDouble));\nshow(at::ones({2}, at::kDouble));",
    ),
    "byte-mask": Case("auto x = seeded(6);\nauto mask = x.gt(0).to(at::kByte);\nshow(x.masked_fill(mask, 2));\nshow(at::masked_select(x, mask));\nshow(mask + mask);"),
    "byte-mask-nested": Case("auto x = seeded(6);\nauto counts = at::full({6}, 3, at::kByte);\nshow(at::masked_select(at::add(x, counts), x.gt(0)));", waits=True),
    "host-gemm": Case("\n".join(f"{{ {setup} {call}; show(c); }}" for setup, call in [
        (_FLOATS, "THFloatBlas_gemm('n', 'n', m, n, k, 1 + 1, A + 1, m + 1, B, k, 0.5f, C, m + 2)"),
        (_DOUBLES, "THDoubleBlas_gemm('t', 'T', m, n, k, -1, A, k, B, n, 0, C, m)"),
        (_FLOATS + " c.fill_(NAN);", "THFloatBlas_gemm('n', 't', 6, 4, 1, 1, A, 1, B, 1, 0, C, 6)"),
        (_FLOATS, "THFloatBlas_gemm('n', 'n', m, 1, k, 1, A, m, B, 1, 1, C, 1)"),
        (_FLOATS, "THFloatBlas_gemv('n', m, n, 2, A, k, B, 2, 1, C, 3)"),
        (_DOUBLES, "THDoubleBlas_gemv('t', k, 1, 1, A, 1, B, 1, 0, C, 1)"),
    ])),
    "host-gemm-side-effect": Case(f"{_FLOATS}\nTHFloatBlas_gemm('n', 'n', m++, n, k, 1, A, 4, B, k, 0, C, 4);\nshow(m);", waits=True),
    "cublas": on_gpu(
        _FLOATS,
        "THCudaBlas_Sgemm(state, 'n', 't', m, n, k, 1 + 1, A, m, B, n, 0.5, C, m)",
        "if (m) THCudaBlas_Sgemm(state, t, m > 0 ? 'n' : 't', m, n, k, 1, A, 5, B, 4, 0, C, 3); else show(0)",
        "THCudaBlas_Sgemv(state, 't', k, n, 2, A, k, B, 2, 1, C, 1)",
    ),
    "cublas-doubles": on_gpu(_DOUBLES, "THCudaBlas_Dgemm(state, 'T', 'N', m, n, k, 0.1, A, k, B, k, 0, C, m)", "THCudaBlas_Dgemv(state, 'n', m, n, 1, A, m, B, 1, 0, C, 1)"),
    "cublas-one-column": on_gpu(_FLOATS, "THCudaBlas_Sgemm(state, 'n', 'n', m, 1, k, 1, A, m, B, 1, 1, C, 1)", "THCudaBlas_Sgemv(state, 'n', k, n - 2, 1, A, 1, B, 1, 0, C, 1)"),
    "cublas-batches": Case(
        f"extern THCState *state;\n{_FLOATS}\nTHCudaBlas_SgemmStridedBatched(state, 't', 'n', m, n, k, 2, A, k, 8, B, k, 12, 1, C, m, 6, 2);\n"
        "const float *As[] = {A, A + 8}, *Bs[] = {B, B + 12};\nfloat *Cs[] = {C, C + 6};\nTHCudaBlas_SgemmBatched(state, 't', 'n', m, n, k, 2, As, k, Bs, k, 1, Cs, m, 2);\nshow(c);",
        stand_in=f"{_FLOATS}\n{_BATCHES}\n{_BATCHES}\nshow(c);",
    ),
    "stream": Case("extern THCState *state;\nshow(typeid(THCState_getCurrentStream(state)).name());\nshow(typeid(THCState_getCurrentStreamOnDevice(state, 1)).name());"),
    "context-stream": Case("show(std::is_convertible<decltype(at::globalContext().getCurrentCUDAStream()), cudaStream_t>::value);", stand_in="show(true);"),
    "handles": Case(
        "extern THCState *state;\nshow(typeid(THCState_getCurrentBlasHandle(state)).name());\nshow(typeid(THCState_getCurrentDeviceProperties(state)).name());",
        stand_in="show(typeid(cublasHandle_t).name());\nshow(typeid(cudaDeviceProp *).name());",
    ),
    "memory": Case("extern THCState *state;\nshow(typeid(THCudaMalloc(state, 8)).name());\nshow(typeid(THCudaFree(state, nullptr)).name());"),
}  # fmt: skip

PRELUDE = r"""
#include <ATen/ATen.h>
#include <cinttypes>
#include <iostream>
#include <random>

std::mt19937 numbers;
at::Tensor seeded(int count) {
  auto x = at::empty({count}, at::kFloat);
  for (int i = 0; i < count; i++) x.data_ptr<float>()[i] = int(numbers() % 19) - 9;
  return x;
}
template <typename T> void show(T value) { std::cout << value << ' '; }
void show(at::Tensor x) {
  std::cout << x.scalar_type() << x.sizes() << ' ';
  auto flat = x.to(at::kDouble).contiguous();
  for (int i = 0; i < x.numel(); i++) show(flat.data_ptr<double>()[i] + 0.0);
}
// Shows the part of the message that the case wrote, which is in angle brackets.
template <typename F> void fails(F call) {
  try { call(); show("passed"); } catch (const std::exception &error) {
    std::string text = error.what();
    text = text.substr(0, text.find('\n'));
    size_t start = text.find('<'), end = text.find('>');
    bool own = start < end && end != text.npos && text.find("<lambda") != start;
    show("failed" + (own ? text.substr(start, std::min(text.find(" at ", end), text.find(" (", end)) - start) : ""));
  }
}
"""

# THCDeviceUtils.cuh names what only nvcc declares.
DEVICE_UTILS = """
#include <cuda_runtime.h>
unsigned __activemask(), __ballot_sync(unsigned, int), warpSize;
#include <THC/THCDeviceUtils.cuh>
"""

# It refuses a leading dimension below the number of rows, as cuBLAS does.
CUBLAS = r"""
#include <cublas_v2.h>
namespace at::cuda { cublasHandle_t getCurrentCUDABlasHandle(bool) { return nullptr; } }
template <typename T>
cublasStatus_t product(bool ta, bool tb, int m, int n, int k, T alpha, const T *a, int lda, const T *b, int ldb, T beta, T *c, int ldc) {
  if (lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return CUBLAS_STATUS_INVALID_VALUE;
  for (int i = 0; i < m; i++) for (int j = 0; j < n; j++) {
    T sum = 0;
    for (int l = 0; l < k; l++) sum += a[ta ? l + i * lda : i + l * lda] * b[tb ? j + l * ldb : l + j * ldb];
    c[i + j * ldc] = alpha * sum + (beta ? beta * c[i + j * ldc] : 0);
  }
  return CUBLAS_STATUS_SUCCESS;
}
#define GEMM(T) cublasHandle_t, cublasOperation_t ta, cublasOperation_t tb, int m, int n, int k, const T *alpha
#define ROUTINES(S, T) \
  cublasStatus_t cublas##S##gemm_v2(GEMM(T), const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) { \
    return product(ta, tb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc); } \
  cublasStatus_t cublas##S##gemv_v2(cublasHandle_t, cublasOperation_t t, int m, int n, const T *alpha, const T *a, int lda, \
                                    const T *x, int incx, const T *beta, T *y, int incy) { \
    return product(false, !t, 1, t ? n : m, t ? m : n, *alpha, x, incx, a, lda, *beta, y, incy); }
ROUTINES(S, float)
ROUTINES(D, double)
cublasStatus_t cublasSgemmBatched(GEMM(float), const float *const a[], int lda, const float *const b[], int ldb, const float *beta, float *const c[], int ldc, int count) {
  for (int i = 0; i < count; i++) product(ta, tb, m, n, k, *alpha, a[i], lda, b[i], ldb, *beta, c[i], ldc);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSgemmStridedBatched(GEMM(float), const float *a, int lda, long long sa, const float *b, int ldb, long long sb, const float *beta, float *c, int ldc, long long sc, int count) {
  for (int i = 0; i < count; i++) product(ta, tb, m, n, k, *alpha, a + i * sa, lda, b + i * sb, ldb, *beta, c + i * sc, ldc);
  return CUBLAS_STATUS_SUCCESS;
}
"""


def program(names, prelude: str) -> str:
    """Each case is in a file of its name, and prints one line."""
    files = [
        f'#define CASE case_{at}\n#include "{name}/op.cpp"\n#undef CASE\n' for at, name in enumerate(names)
    ]
    calls = [
        f'numbers.seed(0); show("{name}"); fails(case_{at}); std::cout << std::endl;\n'
        for at, name in enumerate(names)
    ]
    return "".join([prelude, *files, "int main() {\n", *calls, "}\n"])
