"""Compiled extensions: refused by name, checked for a guard, or replaced by a stand-in."""

import shutil
import subprocess
import sys

import pytest
from rehearsal_kit import clean_environment, rehearse_text, write_extension

pytest.importorskip("torch")

CALL = "import torch, my_ops\nmy_ops.run(torch.ones(2).cuda({}))\nprint('went on')"
GUARD = "const at::cuda::OptionalCUDAGuard guard(device_of(input));"


def test_an_operator_without_a_stand_in_stops_the_rehearsal_by_name(tmp_path):
    write_extension(tmp_path, "my_ops")
    done = rehearse_text(tmp_path, CALL.format(0))
    assert (done.status, done.errors, done.out) == (2, [], "")
    assert done.report["rehearsal"]["unfinished"].startswith(
        "at train.py:2, `my_ops.run` is compiled for CUDA"
    )
    assert [one["cause"] for one in done.report["findings"]] == ["extension-not-built"]


@pytest.mark.live
@pytest.mark.parametrize(
    ("guard", "status", "errors"), [("", 1, [("missing-device-guard", 2)]), (GUARD, 2, [])]
)
def test_another_card_needs_a_guard(tmp_path, guard, status, errors):
    write_extension(tmp_path, "my_ops", guard)
    done = rehearse_text(tmp_path, CALL.format(1))
    assert (done.status, done.errors) == (status, errors)


@pytest.mark.live
def test_an_optional_extension_stays_absent(tmp_path):
    write_extension(tmp_path, "my_ops")
    script = "import torch\ntry:\n    import my_ops\nexcept ImportError:\n    print('fell back')\ntorch.ones(1).cuda()"
    assert rehearse_text(tmp_path, script).passed().out == "fell back\n"


@pytest.mark.live
def test_catching_the_refusal_is_no_pass(tmp_path):
    script = """
        import torch
        from torch.utils.cpp_extension import load_inline
        fused = load_inline("fused", "", cuda_sources="__global__ void k() {}")
        try:
            fused.bias_act(torch.ones(1).cuda())
        except RuntimeError:
            pass
    """
    done = rehearse_text(tmp_path, script)
    assert done.status == 2 and "`fused.bias_act`" in done.report["rehearsal"]["unfinished"]


@pytest.mark.live
def test_a_corner_pool_that_was_never_built_trains_on_its_stand_in(tmp_path):
    script = """
        import torch, top_pool
        class Pool(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return top_pool.forward(x)[0]
            @staticmethod
            def backward(ctx, gradient):
                return top_pool.backward(ctx.saved_tensors[0], gradient)[0]
        x = torch.tensor([1.0, 3, 2], device="cuda:1", requires_grad=True)
        y = Pool.apply(x.view(1, 1, 3, 1))
        y.sum().backward()
        print(y.flatten().tolist(), x.grad)
    """
    done = rehearse_text(tmp_path, script).passed()
    assert done.out == "[3.0, 3.0, 2.0] tensor([0., 2., 1.], device='cuda:1')\n"
    assert "`top_pool.forward, top_pool.backward`" in done.report["notes"][-1]


@pytest.mark.live
def test_a_registered_operator_with_no_cpu_kernel_is_named(tmp_path):
    script = """
        import torch
        library = torch.library.Library("mine", "DEF")
        library.define("only_cuda(Tensor x) -> Tensor")
        library.impl("only_cuda", lambda x: x, "CUDA")
        torch.ops.mine.only_cuda(torch.ones(1).cuda())
    """
    done = rehearse_text(tmp_path, script)
    assert done.status == 2 and "`mine::only_cuda`" in done.report["rehearsal"]["unfinished"]


@pytest.mark.live
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_built_extension_runs_only_if_it_has_no_kernels(tmp_path):
    """The kernel's launch is unchecked, so on a CPU it would hand back noise without a word."""
    (tmp_path / "kernel.cu").write_text("__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }\n")
    (tmp_path / "ops.cpp").write_text(
        "#include <torch/csrc/utils/pybind.h>\n#include <ATen/ops/ones.h>\n"
        "at::Tensor run(at::Tensor x) { return x.add(at::ones({2}, x.options())); }\n"
        'PYBIND11_MODULE(my_ops, m) { m.def("run", &run); }\n'
    )
    build = (
        "import shutil, sys; from torch.utils.cpp_extension import load\n"
        "shutil.copy(load('my_ops', 'ops.cpp', extra_ldflags=sys.argv[1:], build_directory='build').__file__, '.')"
    )
    (tmp_path / "build").mkdir()
    env = clean_environment()
    env["PATH"] = f"{sys.prefix}/bin:{env['PATH']}"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, env=env, check=True)
    script = "import torch, my_ops\nprint(my_ops.run(torch.ones(2).cuda()))"
    assert rehearse_text(tmp_path, script).passed().out == "tensor([2., 2.], device='cuda:0')\n"

    libraries = f"{sys.prefix}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages/torch/lib"
    link = [
        "nvcc",
        "-shared",
        "-Xcompiler=-fPIC",
        "kernel.cu",
        "build/ops.o",
        "-o",
        "my_ops.so",
        f"-L{libraries}",
    ]
    subprocess.run([*link, "-lc10", "-ltorch_cpu", "-ltorch_python"], cwd=tmp_path, check=True)
    done = rehearse_text(tmp_path, script)
    assert (done.status, done.out) == (2, "") and "`my_ops.run`" in done.report["rehearsal"]["unfinished"]


@pytest.mark.live
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_binary_for_another_gpu_is_an_error_only_if_the_command_loaded_it(tmp_path, is_loaded):
    (tmp_path / "kernel.cu").write_text("__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }\n")
    build = ["nvcc", "-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_90,code=sm_90", "kernel.cu"]
    subprocess.run([*build, "-o", "other.so"], cwd=tmp_path, check=True)
    script = "import torch\ntorch.ones(1).cuda()\n" + "torch.ops.load_library('other.so')" * is_loaded
    done = rehearse_text(tmp_path, script)
    found = [(one["cause"], one["severity"]) for one in done.report["findings"]]
    assert found == [("extension-wrong-arch", "error" if is_loaded else "warning")]
    assert done.status == is_loaded


POINTS = """
at::Tensor group_points(at::Tensor points, at::Tensor idx);
at::Tensor group_points_grad(at::Tensor grad, at::Tensor idx, const int n);
at::Tensor three_nn(at::Tensor unknown, at::Tensor known, int count);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("group_points", &group_points);
  m.def("group_points_grad", &group_points_grad);
  m.def("three_nn", &three_nn);
}
"""
GROUPING = """
import torch
{}
class Group(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, index):
        ctx.index = index
        return ext.group_points(x, index)
    @staticmethod
    def backward(ctx, gradient):
        return ext.group_points_grad(gradient, ctx.index, 3), None
x = torch.tensor([1.0, 3, 2], device="cuda", requires_grad=True)
y = Group.apply(x.view(1, 1, 3), torch.tensor([[[2, 2, 0]]]).int().cuda())
y.sum().backward()
print(y.detach().flatten(), x.grad, flush=True)
ext.three_nn(x, x, 3)
"""
LOAD = "from torch.utils.cpp_extension import load\next = load('points', ['{}', 'kernels.cu'])"
WAYS = {
    "in a package that only installing makes": "import points._ext as ext",
    "required but for setup.py": (
        "try:\n    import points._ext as ext\nexcept ImportError:\n    if not hasattr(torch, 'SETUP'):\n        raise"
    ),
    "loaded": LOAD.format("bind.cpp"),
    "loaded from a copy": "import shutil\nshutil.copy('bind.cpp', 'copy.cpp')\n" + LOAD.format("copy.cpp"),
}


@pytest.mark.live
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_each_function_has_its_own_stand_in_or_none(tmp_path, way):
    (tmp_path / "bind.cpp").write_text(POINTS)
    (tmp_path / "setup.py").write_text(
        "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('points._ext', ['bind.cpp'])"
    )
    done = rehearse_text(tmp_path, GROUPING.format(way))
    assert done.out == "tensor([2., 2., 1.], device='cuda:0') tensor([1., 0., 2.], device='cuda:0')\n"
    assert done.status == 2 and ".three_nn` is compiled" in done.report["rehearsal"]["unfinished"]


@pytest.mark.live
def test_a_stand_in_is_charged_for_its_result_alone_and_ignores_autocast(tmp_path):
    script = """
        import torch, attention
        value, places = torch.ones(1, 4, 8, 64).cuda(), torch.full((1, 512, 8, 1, 16, 2), 0.5).cuda()
        weights, shapes = torch.ones(1, 512, 8, 1, 16).cuda(), torch.tensor([[2, 2]]).cuda()
        starts = shapes[0, :1] * 0
        before = torch.cuda.memory_allocated()
        with torch.autocast("cuda"):
            out = attention.ms_deform_attn_forward(value, shapes, starts, places, weights, 64)
        print(out.dtype, (torch.cuda.max_memory_allocated() - before) / out.nbytes)
        found = attention.ms_deform_attn_backward(value, shapes, starts, places, weights, out, 64)
        print(*{one.device for one in found})
    """
    assert rehearse_text(tmp_path, script).passed().out == "torch.float32 1.0\ncuda:0\n"
