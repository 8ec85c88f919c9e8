"""How old C++ and CUDA is ported, and that the result builds."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fix_harness import findings, mended, target, write
from old_extension import OLD_EXTENSION

from torchmend.remedies.preamble import providing

TORCH = "removed-torch-api"
CONTEXT = "#include <ATen/cuda/CUDAContext.h>\n"
CEIL = "#include <ATen/ceil_div.h>\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("#include <THC/THC.h>\n", CONTEXT),
        (CONTEXT + "#include <THC/THC.h>  // old\nint x;\n", CONTEXT + "int x;\n"),
        ("// THCCeilDiv\nint n = THCCeilDiv(THCCeilDiv(a, b), c);\n", CEIL + "// THCCeilDiv\nint n = at::ceil_div(at::ceil_div(a, b), c);\n"),
        ("void f() {\n  auto s = at::globalContext().lazyInitCUDA();\n  g(THCState_getCurrentStreamOnDevice(s, 1));\n}\n",
         CONTEXT + "void f() {\n  g(at::cuda::getCurrentCUDAStream(1).stream());\n}\n"),
        ('#define C(x) \\\n  AT_CHECK(x, "AT_CHECK")\n', '#define C(x) \\\n  TORCH_CHECK(x, "AT_CHECK")\n'),
        ('AT_DISPATCH_FLOATING_TYPES_AND(\n  at::kHalf, xs[0]->type(), "f", [&] { g(y.type(), 1); });\n',
         'AT_DISPATCH_FLOATING_TYPES_AND(\n  at::kHalf, xs[0]->scalar_type(), "f", [&] { g(y.type(), 1); });\n'),
        ("auto z = at::zeros(torch::CUDA(at::kLong), {n, f<1, 2>(m)});\n", "auto z = at::zeros({n, f<1, 2>(m)}, at::device(at::kCUDA).dtype(at::kLong));\n"),
        ("at::Tensor z = x.type().tensor({n, 4});\n", "at::Tensor z = at::empty({n, 4}, x.options());\n"),
        ("auto s = at::globalContext().getCurrentCUDAStream();\n", CONTEXT + "auto s = at::cuda::getCurrentCUDAStream();\n"),
        ("void f() {\n  AT_ASSERT(a)\n  AT_ASSERT(b);\n}\n#define A(x) \\\n  AT_ASSERT(x)\nint y;\n", "void f() {\n  AT_ASSERT(a);\n  AT_ASSERT(b);\n}\n#define A(x) \\\n  AT_ASSERT(x)\nint y;\n"),
    ],
)  # fmt: skip
def test_rewrites(tmp_path, before, after):
    assert mended(tmp_path, {"op.cu": before}).files["op.cu"] == after


@pytest.mark.parametrize(
    "source",
    [
        '#include <THC/THCAtomics.cuh>\n#include <THC/THCDeviceUtils.cuh>\nAT_ASSERTM(x.type().is_cuda(), "");\nx.data<float>();\n',
        "#if TORCH_VERSION_MINOR < 11\n#include <THC/THC.h>\n#endif\n#if 0\nAT_CHECK(x);\n#endif\n",
        "#ifndef AT_CHECK\n#define AT_CHECK TORCH_CHECK\n#endif\nAT_CHECK(x);\n",
        "#ifndef TORCH_CHECK\n#define TORCH_CHECK AT_CHECK\n#endif\n",
        "#ifdef AT_CHECK\n#define MY_CHECK AT_CHECK\n#else\n#define MY_CHECK TORCH_CHECK\n#endif\n",
        "template <typename T> inline T THCCeilDiv(T a, T b) { return (a + b - 1) / b; }\nint n = THCCeilDiv(3, 2);\n",
        'int MY_AT_CHECK, THREADS;\nconst char *s = "THCudaCheck(x)";\nauto z = at::zeros({1}, x.type());\n',
        "#include <torch/torch.h>\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}\n",
    ],
)
def test_code_that_compiles_gets_no_finding(tmp_path, source):
    assert findings(write(tmp_path, {"op.cu": source}), target()) == ()


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("op.cu", "#include <THC/THC.h>\nextern THCState *state;\nfloat *f(THCudaTensor *t) { return THCudaTensor_data(state, t); }\n"),
        ("op.c", "#include <THC/THC.h>\nvoid f() { THCudaCheck(cudaGetLastError()); }\n"),
    ],
)  # fmt: skip
def test_code_on_th_tensors_or_in_c_is_left_whole(tmp_path, name, source):
    report = mended(tmp_path, {name: source}, left=[TORCH]).report
    assert (report.paths, report.by_hand[0].location.line) == ((), 1)


def test_a_torch_that_still_has_thc_keeps_it(tmp_path):
    source = "#include <THC/THC.h>\nextern THCState *state;\nvoid f() { AT_CHECK(x); THCudaCheck(g(THCState_getCurrentStream(state))); }\n"
    after = mended(tmp_path, {"op.cu": source}, target(torch="1.10.2")).files["op.cu"]
    assert after == (
        f"#include <THC/THC.h>\n{CONTEXT}extern THCState *state;\n"
        "void f() { TORCH_CHECK(x); THCudaCheck(g(at::cuda::getCurrentCUDAStream().stream())); }\n"
    )


def test_a_name_that_one_extension_defines_is_still_missing_from_another(tmp_path):
    setup = "from torch.utils.cpp_extension import CppExtension as Extension\nExtension('{0}', ['{0}.cpp'], {1})\n"
    files = {
        "a/setup.py": setup.format("a", ""),
        "a/a.cpp": '#include "compat.h"\nAT_CHECK(x);\n',
        "a/compat.h": "#define AT_CHECK TORCH_CHECK\n",
        "b/setup.py": setup.format("b", "define_macros=[('AT_WARN', 'TORCH_WARN')]"),
        "b/b.cpp": "AT_CHECK(x);\nAT_WARN(y);\n",
    }
    assert [str(change.location) for change in mended(tmp_path, files).report.made] == ["b/b.cpp:1"]


def test_an_extension_that_nothing_builds_is_only_a_warning(tmp_path):
    files = {**OLD_EXTENSION, "attic/op.cu": "int n = THCState_getCurrentBlasHandle(s);\n"}
    found = findings(write(tmp_path, files), target())
    assert [one.severity for one in found if one.location.path == "attic/op.cu"] == ["warning"]
    assert {one.severity for one in found if "THC/THC.h" in one.message} == {"error"}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("/* licence\n#include <no.h> */\n#pragma once\n#include <a.h>\n\nint x;\n#include <late.h>\nUSE", 5),
        ("#ifndef A_H\n#define A_H\nUSE\n#endif\n", 3),
        ("#include <a.h>\n#ifdef WITH_CUDA\n#include <b.h>\n#endif\nUSE", 2),
        ("#include <a.h>\n#ifdef WITH_CUDA\n#include <b.h>\nUSE\n#endif\n", 4),
        ("#ifdef OTHER\n#include <new.h>\n#else\nUSE\n#endif\n", 4),
        ('#include "new.h"\nUSE', None),
    ],
)
def test_a_header_goes_where_its_use_can_see_it(text, line):
    splice = providing(text, "#include <new.h>", text.index("USE"))
    assert (splice and text.count("\n", 0, splice.start) + 1) == line


def test_nothing_of_thc_is_left_in_a_whole_extension(tmp_path):
    files = mended(tmp_path, OLD_EXTENSION).files
    assert set(re.findall(r"\bTH\w+", "".join(files.values()))) == {"THC", "THCAtomics", "THCDeviceUtils"}


_CALLS = """
import torch, old_ops
a, b, v = torch.randn(3, 5), torch.randn(4, 5), torch.randn(5)
torch.testing.assert_close(old_ops.products(a, b, v), [2 * a @ b.T, a @ v])
torch.testing.assert_close(old_ops.clipped(a.clone()), a.clamp(max=1))
"""


@pytest.mark.installs
def test_the_ported_extension_builds_imports_and_computes(tmp_path):
    install = Path(os.environ.get("TORCHMEND_INSTALLS", "")) / "t216"
    if not (python := install / "bin" / "python").exists() or not shutil.which("nvcc"):
        pytest.skip("needs nvcc, and t216 in TORCHMEND_INSTALLS")
    mended(tmp_path, OLD_EXTENSION)
    headers = os.pathsep.join(map(str, install.glob("lib/*/site-packages/nvidia/*/include")))
    environment = {**os.environ, "CPATH": headers, "TORCH_CUDA_ARCH_LIST": "8.0", "MAX_JOBS": "1"}
    if Path("/usr/local/cuda").is_dir():  # torch would guess from nvcc's path, which may be a wrapper's
        environment.setdefault("CUDA_HOME", "/usr/local/cuda")
    for arguments in (["setup.py", "build_ext", "--inplace"], ["-c", _CALLS]):
        ran = subprocess.run(
            [python, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, (ran.stdout + ran.stderr)[-4000:]
