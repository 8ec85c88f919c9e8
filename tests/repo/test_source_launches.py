"""Device guards and launch checks, and their fixes."""

import os
import shutil
import subprocess

import pytest
from fix_harness import mended, target
from real_installs import install
from repo_kit import DDP, KERNEL, LAYER, brief, extension, judged

GUARD, UNCHECKED = "missing-device-guard", "unchecked-kernel-launch"
CHECK = "C10_CUDA_CHECK(cudaGetLastError());"
UNGUARDED = KERNEL.replace("  return", f"  {CHECK}\n  return")
SPLIT = {
    "ops/blur.cu": """
        #include <torch/extension.h>
        #include "launch.cuh"

        at::Tensor blur_forward(const at::Tensor& input) {
          launch_blur(input.data_ptr<float>());
          return input;
        }
    """,
    "ops/launch.cuh": """
        __global__ void blur_kernel(float* data) {}

        inline void launch_blur(float* data) {
          blur_kernel<<<1, 1>>>(data);
          cudaError_t err = cudaGetLastError();
          if (err != cudaSuccess) printf("error in blur: %s\\n", cudaGetErrorString(err));
        }
    """,
}


def launching(body, before=""):
    return extension(
        kernel=f"#include <torch/extension.h>\n{before}\n__global__ void k(int) {{}}\n"
        f"void run(at::Tensor x, int n) {{\n  cudaSetDevice(x.get_device());\n{body}\n}}\n"
    )


def guards(found):
    return [one for one in brief(found) if GUARD in one]


def test_a_sound_extension_has_no_finding(tmp_path):
    assert judged(tmp_path, extension(), "2xA100") == ()


def test_the_extension_is_judged_across_its_headers(tmp_path):
    assert brief(judged(tmp_path, extension() | SPLIT, "2xA100")) == [
        f"warning {GUARD} ops/blur.cu:4",
        f"warning {UNCHECKED} ops/launch.cuh:4",
    ]
    guarded = SPLIT["ops/launch.cuh"] + "#define ON_DEVICE(x) at::cuda::CUDAGuard g(x.device())\n"
    assert guards(judged(tmp_path, {"ops/launch.cuh": guarded}, "2xA100")) == []


@pytest.mark.parametrize("disabled", ["// {}", "/* {} */", "#if 0\n{}\n#endif", 'auto s = "{}";'])
def test_a_guard_that_is_not_compiled_does_not_count(tmp_path, disabled):
    kernel = UNGUARDED + disabled.format("at::cuda::CUDAGuard guard(0);") + "\n"
    assert guards(judged(tmp_path, extension(kernel=kernel), "2xA100")) == [f"warning {GUARD} ops/blur.cu:8"]


ON_SECOND = 'from ops.blur import Blur\nmodel = Blur().to("cuda:1")\n'


@pytest.mark.parametrize(
    ("train", "gpus", "severity"),
    [
        (DDP, "2xA100", "error"),
        (ON_SECOND, "2xA100", "error"),
        (DDP, "A100", None),
        (DDP, (), "warning"),
        (DDP + "torch.cuda.set_device(rank)\n", "2xA100", "warning"),
        (DDP + "# torch.cuda.set_device(rank)\n", "2xA100", "error"),
        (
            DDP.replace("from ops.blur import Blur", "from torch.nn import Identity as Blur"),
            "2xA100",
            "warning",
        ),
        (ON_SECOND + "model = DataParallel(model, [1, 0])\n", "2xA100", "warning"),
        (ON_SECOND + "torch.cuda.set_device(1)\n", "2xA100", "warning"),
    ],
)
def test_a_missing_guard_is_an_error_only_when_it_bites(tmp_path, train, gpus, severity):
    found = guards(judged(tmp_path, extension(kernel=UNGUARDED, train=train), gpus))
    assert found == ([f"{severity} {GUARD} ops/blur.cu:8"] if severity else [])


def test_python_may_select_the_card_for_the_extension(tmp_path):
    layer = LAYER.replace("return blur_cuda", "with torch.cuda.device_of(x):\n            return blur_cuda")
    assert judged(tmp_path, extension(kernel=UNGUARDED) | {"ops/blur.py": layer}, "2xA100") == ()


def test_files_that_are_built_twice_are_reported_once(tmp_path):
    jit = 'from torch.utils.cpp_extension import load\nblur = load("blur_jit", ["blur.cu"])\n'
    assert len(judged(tmp_path, extension(kernel=KERNEL) | {"ops/jit.py": jit}, "2xA100")) == 2


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("k<<<1, 1>>>(n); AT_CUDA_CHECK(cudaGetLastError());", ""),
        ("k<<<1, 1>>>(n); C10_CUDA_KERNEL_LAUNCH_CHECK();", ""),
        ("k<<<1, 1>>>(n); auto e = cudaGetLastError(); if (e != cudaSuccess) { puts(0); exit(-1); }", ""),
        ("k<<<1, 1>>>(n); VERIFY();", "#define VERIFY() do { if (cudaGetLastError()) throw 1; } while (0)"),
        ("go(n); AT_CUDA_CHECK(cudaGetLastError());", "void go(int n) { k<<<1, 1>>>(n); }"),
        (
            "Dispatch<Go>(n); AT_CUDA_CHECK(cudaGetLastError());",
            "struct Go { static void call(int n) { k<<<1, 1>>>(n); } };",
        ),
        ("k<<<1, 1>>>(n); if (cudaGetLastError() != cudaSuccess) { throw 1; }", ""),
        ("k<<<1, 1>>>(n); auto e = cudaGetLastError(); n++; TORCH_CHECK(e == cudaSuccess);", ""),
        ("// k<<<1, 1>>>(n);", ""),
    ],
)
def test_checked_launches(tmp_path, body, before):
    assert judged(tmp_path, launching(body, before), "2xA100") == ()


LAUNCHES = [
    (
        "#ifdef WIDE\n  k<<<2, 1>>>(n);\n#else\n  k<<<1, 1>>>(n);\n#endif",
        f"#ifdef WIDE\n  k<<<2, 1>>>(n);\n  {CHECK}\n#else\n  k<<<1, 1>>>(n);\n  {CHECK}\n#endif",
    ),
    (
        '  k<<<1, 1>>>(n); auto e = cudaGetLastError(); if (e) printf("failed"); TORCH_CHECK(n > 0);',
        f'  k<<<1, 1>>>(n); {CHECK} auto e = cudaGetLastError(); if (e) printf("failed"); TORCH_CHECK(n > 0);',
    ),
    ("  k<<<1, 1>>>(\n      n);  // go", f"  k<<<1, 1>>>(\n      n);  // go\n  {CHECK}"),
    ("  k<<<1, 1>>>(n); cudaDeviceSynchronize();", f"  k<<<1, 1>>>(n); {CHECK} cudaDeviceSynchronize();"),
    (
        "  if (n) k<<<1, 1>>>(n); else k<<<2, 1>>>(n);",
        f"  if (n) {{ k<<<1, 1>>>(n); {CHECK} }} else {{ k<<<2, 1>>>(n); {CHECK} }}",
    ),
    (
        "  for (int i = 0; i < n; i++)\n    k<<<1, 1>>>(i);",
        f"  for (int i = 0; i < n; i++)\n    {{ k<<<1, 1>>>(i); {CHECK} }}",
    ),
    (
        "  switch (n) {\n  case 1:\n    k<<<1, 1>>>(n);\n    break;\n  }",
        f"  switch (n) {{\n  case 1:\n    k<<<1, 1>>>(n);\n    {CHECK}\n    break;\n  }}",
    ),
    (
        "  switch (n) { default: if (n) k<<<1, 1>>>(n); else n++; }",
        f"  switch (n) {{ default: if (n) {{ k<<<1, 1>>>(n); {CHECK} }} else n++; }}",
    ),
    (
        '  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "k", ([&] { k<<<1, 1>>>(n); }));',
        f'  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "k", ([&] {{ k<<<1, 1>>>(n); {CHECK} }}));',
    ),
]


@pytest.mark.parametrize(("before", "after"), LAUNCHES)
def test_a_check_is_added_without_changing_the_flow(tmp_path, before, after):
    fixed = mended(tmp_path, launching(before), target("A100")).files["ops/blur.cu"]
    assert fixed.replace("#include <c10/cuda/CUDAException.h>\n", "") == launching(after)["ops/blur.cu"]


def test_a_launch_in_a_macro_is_left_to_the_user(tmp_path):
    report = mended(tmp_path, launching("GO(n);", "#define GO(n) k<<<1, 1>>>(n)"), left=[UNCHECKED]).report
    assert (report.paths, [str(one.location) for one in report.by_hand]) == ((), ["ops/blur.cu:2"])


def test_the_cuda_guard_follows_the_check_that_the_tensor_is_on_a_card(tmp_path):
    fixed = mended(tmp_path, extension(kernel=KERNEL), target("2xA100")).files["ops/blur.cu"]
    guard = "const at::cuda::OptionalCUDAGuard device_guard(at::device_of(input));"
    assert f'on a card");\n  {guard}\n  auto output' in fixed
    assert "#include <c10/cuda/CUDAGuard.h>\n" in fixed


def test_a_function_that_may_get_cpu_tensors_gets_the_plain_guard(tmp_path):
    fixed = mended(tmp_path, extension() | SPLIT, target("2xA100")).files
    assert (
        "input) {\n  const at::OptionalDeviceGuard device_guard(at::device_of(input));\n"
        in fixed["ops/blur.cu"]
    )
    assert fixed["ops/launch.cuh"].index(CHECK) < fixed["ops/launch.cuh"].index("cudaError_t err")


def test_the_guard_also_covers_the_caller_that_picks_the_stream(tmp_path):
    files = {
        "ops/setup.py": extension()["ops/setup.py"].replace('"blur.cu"', '"blur.cu", "bind.cpp"'),
        "ops/blur.cu": f"void go(at::Tensor x, cudaStream_t s) {{ k<<<1, 1, 0, s>>>(); {CHECK} }}\n",
        "ops/bind.cpp": "void run(std::vector<at::Tensor> xs) { go(xs[0], at::cuda::getCurrentCUDAStream()); }\n",
    }
    assert (
        "device_guard(at::device_of(xs[0])); go("
        in mended(tmp_path, extension() | files, target("2xT4")).files["ops/bind.cpp"]
    )


@pytest.mark.parametrize(
    "source",
    [
        "struct Go { void operator()(at::Tensor x) { LAUNCH } };",
        "template <class T> const T& Net<T>::go(at::Tensor x) noexcept(false) { LAUNCH }",
        'namespace a { extern "C" { const char* s = "显卡 }"; void go(at::Tensor x) { LAUNCH } } }',
        "Net::Net(at::Tensor x) : size(1), data{2} { LAUNCH }",
        "REGISTER(a, b)\nEXPORT void go(at::Tensor x) { LAUNCH }",
        "void go(at::Tensor x\n#ifdef WIDE\n, int n\n#endif\n) { LAUNCH }",
    ],
)
@pytest.mark.parametrize("launch", ["k<<<1, 1>>>();", "k << <1, 1 >> > ();"])
def test_the_guard_opens_the_body_of_any_kind_of_function(tmp_path, source, launch):
    kernel = "#include <torch/extension.h>\n" + source.replace("LAUNCH", f"{launch} {CHECK}")
    fixed = mended(tmp_path, extension(kernel=kernel), target("2xT4")).files["ops/blur.cu"]
    assert f"{{ const at::OptionalDeviceGuard device_guard(at::device_of(x)); {launch}" in fixed


def test_one_card_gets_no_guard(tmp_path):
    assert mended(tmp_path, extension(kernel=UNGUARDED), target("A100")).report.diff == b""


@pytest.mark.installs
@pytest.mark.skipif(
    not shutil.which("nvcc") or "TORCHMEND_INSTALLS" not in os.environ,
    reason="needs nvcc and a CUDA build of torch",
)
def test_the_mended_source_compiles(tmp_path):
    bodies = "".join(
        f"void run{at}(at::Tensor x, int n) {{\n{body}\n}}\n" for at, (body, _) in enumerate(LAUNCHES)
    )
    kernel = KERNEL.replace("torch/extension.h", "ATen/ATen.h") + "__global__ void k(int) {}\n" + bodies
    mended(tmp_path, extension(kernel=kernel), target("2xA100"))
    (headers,) = install(os.environ["TORCHMEND_INSTALLS"], "t214", os.environ).glob(
        "lib/*/site-packages/torch/include"
    )
    subprocess.run(
        ["nvcc", "-c", "-std=c++20", "-arch=sm_80", "-w", f"-I{headers}", "ops/blur.cu"],
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "blur.o").exists()
