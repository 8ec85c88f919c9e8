"""Stand-ins for single functions, chosen by what the C++ binds and how Python calls it."""

import importlib.util
import subprocess
import sys

import pytest

from torchmend.evidence.repo.operator_forms import FORMS
from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.walk import walk
from torchmend.remedies.edits import apply_edits
from torchmend.remedies.portable import portable_fix

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the stand-ins need torch")

NMS = "at::Tensor nms(const at::Tensor& dets, const at::Tensor &scores,\n const float threshold)"
LEGACY = "w = right - left + 1; kept.sort(0, false);"
FOCAL = "Tensor Focal_forward(Tensor logits, Tensor targets, int classes, float gamma, float alpha)"
SAMPLE = "at::Tensor furthest_point_sampling(at::Tensor points, const int count)"
QUERY = "Tensor ball_query(Tensor {}, Tensor {}, float radius, int count)"


def project(python, kernels="", name="net._C", folder="net/csrc", **declarations):
    exports = "".join(
        f'm.def("{key}", &{text.split("(")[0].split()[-1]});' for key, text in declarations.items()
    )
    return {
        "setup.py": f"from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('{name}', [])",
        "net/__init__.py": "",
        "net/layers.py": python,
        f"{folder}/ops.h": "".join(f"{text};\n" for text in declarations.values()),
        f"{folder}/cuda/kernels.cu": kernels,
        f"{folder}/bind.cpp": f"PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {exports} }}",
    }


def read(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return extensions_in(Texts(walk(root)))


def use(expression):
    return f"from net import _C\nresult = lambda a, b, c: _C.{expression}\n"


CASES = {
    "never called by name": (project(use("nms"), LEGACY, nms=NMS), "nms:nms"),
    "boxes without the last pixel": (project(use("nms"), "w = right - left;", nms=NMS), None),
    "the last pixel in a comment": (project(use("nms"), f"// {LEGACY}", nms=NMS), None),
    "another parameter": (project(use("nms"), LEGACY, nms=NMS.replace(")", ", int top)")), None),
    "another kind": (project(use("nms"), LEGACY, nms=NMS.replace("float", "int")), None),
    "called otherwise": (project(use("nms(a, b)"), LEGACY, nms=NMS), None),
    "a library's": (project("from boxes import nms\nnms(1, 2, 3)", LEGACY, nms=NMS), None),
    "labels from 1": (project(use("forward"), "c = (t == (d + 1));", forward=FOCAL), "focal_loss:forward"),
    "labels from 0": (
        project(use("forward"), "c = (t == d);", forward=FOCAL),
        "focal_loss:forward_from_zero",
    ),
    "another loss": (project(use("forward"), "(t == d)", forward=FOCAL.replace("Focal", "Dice")), None),
    "sampling": (project(use("furthest_point_sampling"), furthest_point_sampling=SAMPLE), "pointnet:sample"),
    "sampling that skips the origin": (
        project(use("furthest_point_sampling"), "if (mag <= 1e-3) continue;", furthest_point_sampling=SAMPLE),
        "pointnet:sample_off_origin",
    ),
    "centres first": (
        project(use("ball_query"), ball_query=QUERY.format("new_xyz", "xyz")),
        "pointnet:ball_query",
    ),
    "centres second": (project(use("ball_query"), ball_query=QUERY.format("xyz", "new_xyz")), None),
    "no sources": (
        {"a.py": "import fast\nfast.ms_deform_attn_forward(a, b, c, d, e, im2col_step=1)"},
        "deform_attention:forward",
    ),
    "no sources, another count": ({"a.py": "import fast\nfast.ms_deform_attn_forward(a, b, c, d, e)"}, None),
    "no sources, a common name": ({"a.py": "import fast\nfast.nms(a, b, c)"}, None),
}


@pytest.mark.parametrize(("files", "due"), CASES.values(), ids=CASES)
def test_a_function_gets_a_stand_in_only_if_all_agrees(tmp_path, files, due):
    found = [path for module in read(tmp_path, files).modules for path in module.stand_ins.values()]
    assert found == ([f"kernels.{due}"] if due else [])


def test_only_what_a_module_needs_is_copied(tmp_path):
    edits = portable_fix(read(tmp_path, CASES["never called by name"][0])).edits
    assert [edit.path for edit in edits] == [
        f"net/_C/{stem}.py" for stem in ("__init__", "_nms", "calling", "vision")
    ]


def test_each_module_goes_by_its_own_binding(tmp_path):
    files = project(use("forward"), "(t == d)", forward=FOCAL)
    files |= project(use("forward"), "(t == d + 1)", folder="other/csrc", forward=FOCAL)
    files |= {"other/__init__.py": "", "other/layers.py": use("forward").replace("net", "other")}
    assert read(tmp_path, files).stand_ins_by_import() == {
        "net._C": {"forward": "kernels.focal_loss:forward_from_zero"},
        "other._C": {"forward": "kernels.focal_loss:forward"},
    }


@needs_torch
def test_every_form_names_a_function_with_its_parameters():
    import inspect

    letters = {"Tensor": "T", "int": "i", "float": "f", "bool": "b"}
    for form in FORMS:
        file, name = form.stand_in.split(".")
        function = getattr(importlib.import_module(f"torchmend_runtime.ops.kernels.{file}"), name)
        parameters = inspect.signature(function).parameters.values()
        assert "".join(letters[one.annotation.__name__] for one in parameters) == form.kinds, form


@needs_torch
@pytest.mark.slow
@pytest.mark.parametrize("name", ["net._C", "only_installed._ext", "top_level"])
def test_a_partly_covered_module_runs_what_it_can_and_names_the_rest(tmp_path, name):
    python = f"import {name} as ext\nsample, other = ext.furthest_point_sampling, ext.voxelize\n"
    files = project(python, name=name, furthest_point_sampling=SAMPLE, voxelize="void voxelize(Tensor x)")
    files["train.py"] = (
        "import torch\nfrom net.layers import sample, other\n"
        "print(sample(torch.arange(12.).view(1, 4, 3), 2).tolist())\nother()"
    )
    fix = portable_fix(read(tmp_path, files))
    assert f"no portable {name.rpartition('.')[2]}.voxelize" in fix.notes[-1]
    apply_edits(tmp_path, fix.edits)
    again = portable_fix(read(tmp_path, {}))
    assert again.edits == () and "needs no build" in again.notes[0]
    run = subprocess.run([sys.executable, "-E", "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "[[0, 3]]\n"
    assert f"NotImplementedError: {name}.voxelize has no portable stand-in" in run.stderr


FUSED = "Tensor fused_bias_act(Tensor x, Tensor b, Tensor y, int act, int grad, float alpha, float scale)"
LOADING = (
    "import os\r\nfrom torch.utils.cpp_extension import load\r\n"
    "if True:\r\n\tfused = load(\r\n\t\t'layers', [os.path.join(HERE, 'bind.cpp'), 'k.cu'])\r\n"
    "again = load(name='other', sources=['csrc/bind.cpp'])\r\n"
)


@needs_torch
@pytest.mark.slow
def test_a_statement_that_compiles_becomes_an_import(tmp_path):
    files = project(LOADING, name="unrelated", fused_bias_act=FUSED)
    files["train.py"] = (
        "import torch\nfrom net.layers import fused\nx = torch.tensor([[-1., 2.]])\n"
        "print(fused.fused_bias_act(x, x[0], x[:0], 3, 0, 0.5, 1).tolist())"
    )
    apply_edits(tmp_path, portable_fix(read(tmp_path, files)).edits)
    assert (tmp_path / "net/layers.py").read_bytes().partition(b"True:")[2] == (
        b"\r\n\tfrom . import portable_layers as fused\r\nfrom . import portable_other as again\r\n"
    )
    assert portable_fix(read(tmp_path, {})).edits == ()
    run = subprocess.run([sys.executable, "-E", "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "[[-1.0, 4.0]]\n", run.stderr


@pytest.mark.parametrize(
    "statement",
    [
        "a = load('a', ['other.cpp'])",
        "a = load('a', ['bind.cpp']); b = 1",
        "a = wrap(load('a', ['bind.cpp']))",
    ],
)
def test_any_other_statement_stays(tmp_path, statement):
    files = project(f"from torch.utils.cpp_extension import load\n{statement}\n", fused_bias_act=FUSED)
    assert portable_fix(read(tmp_path, files)).edits == ()
