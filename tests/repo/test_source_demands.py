"""What a repository asserts or requires, and removed APIs that a plain run does not come to."""

import pytest
from fix_harness import fix_for, mended, target, write
from repo_kit import KERNEL, brief, judged, setup_py

from torchmend.commands.fix import fix_portable
from torchmend.evidence.repo.project import read_project
from torchmend.evidence.repo.prose import document_specs

ASSERTS = "import mmcv\nLOW = '1.2.4'\nhave = parse(mmcv.__version__)\nassert parse(LOW) <= have <= parse('1.5.0')\n"
LISTS = """\
import torch, warnings
def fused():
    if torch.__version__.startswith(("1.8.", "1.10.")):
        return True
    warnings.warn("the fused path is not supported here")
"""
CLIP = "import torchvision\nclass Clip:\n    def __init__(self, native: bool = False):\n        self.native = native\n    def save(self):\n        if self.native:\n            torchvision.io.write_video(1)\n"
READERS = "from torchvision import io\ndef by_av(p):\n    return p\ndef by_vision(p):\n    return io.read_video(p)\nREADERS = {'av': by_av, 'vision': by_vision}\n"
SAMPLER = "from torch.utils.data import {0}\nclass Endless({0}):\n    def __init__(self, rows):\n        super().__init__({1})\n"


@pytest.mark.parametrize(
    ("mmcv", "fails"), [("1.2.3", True), ("1.2.4", False), ("1.5.0", False), ("1.7.2", True), (None, False)]
)
def test_an_asserted_range_is_judged(tmp_path, mmcv, fails):
    found = judged(tmp_path, {"seg/__init__.py": ASSERTS}, mmcv=mmcv)
    assert brief(found) == ["error companion-version-mismatch seg/__init__.py:4"] * fails


def test_the_assert_of_a_nested_package_only_warns(tmp_path):
    found = judged(tmp_path, {"lib/other/seg/__init__.py": ASSERTS}, mmcv="1.7.2")
    assert [one.severity for one in found] == ["warning"]


def test_a_declared_floor_warns_and_a_single_pin_or_a_ceiling_does_not(tmp_path):
    files = {
        "requirements.txt": "torch>=2.2,<2.4\ntorchvision==0.17.0\n",
        "pyproject.toml": '[project]\nrequires-python = ">=3.9"\n',
    }
    assert brief(judged(tmp_path, files, torch="1.13.1", python="3.8", torchvision="0.14.1")) == [
        "warning removed-torch-api requirements.txt:1",
        "warning no-wheel-for-platform pyproject.toml:2",
    ]
    assert not judged(tmp_path, files)


def test_a_list_of_supported_releases_is_told_by_check_and_plan(tmp_path):
    assert brief(judged(tmp_path, {"op.py": LISTS}, torch="1.11.0")) == ["warning removed-torch-api op.py:3"]
    assert not judged(tmp_path, {}, torch="1.10.2")
    assert "op.py:3 supports only `torch>=1.8,<1.11`" in read_project(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("files", "card", "warns"),
    [
        ({"requirements.txt": "flash-attn>=2.3\n"}, "V100", True),
        ({"net.py": "from flash_attn import flash_attn_func\n"}, "T4", True),
        ({"requirements.txt": "flash-attn>=2.3\n"}, "A100", False),
        ({"requirements.txt": "flash-attn==1.0.9\n"}, "T4", False),
        ({"net.py": "try:\n    import flash_attn\nexcept ImportError:\n    pass\n"}, "V100", False),
    ],
)
def test_flash_attention_on_an_old_card(tmp_path, files, card, warns):
    assert [one.cause for one in judged(tmp_path, files, card)] == ["unsupported-precision"] * warns


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"clip.py": CLIP}, "warning"),
        ({"clip.py": CLIP, "train.py": "Clip(native=True)\n"}, "error"),
        ({"clip.py": CLIP, "run.yaml": "native: true\n"}, "error"),
        ({"clip.py": CLIP, "README.md": "python clip.py --native\n"}, "error"),
        ({"clip.py": CLIP.replace("False", "True")}, "error"),
        ({"clip.py": CLIP.replace("if self", "if not self")}, "error"),
        ({"read.py": READERS}, "warning"),
        ({"read.py": READERS + "by_vision('a.mp4')\n"}, "error"),
    ],
)
def test_a_removed_api_behind_a_choice_only_warns(tmp_path, files, severity):
    assert [one.severity for one in judged(tmp_path, files)] == [severity]


@pytest.mark.parametrize(("caught", "count"), [("TypeError", 0), ("RuntimeError", 1)])
def test_a_load_that_is_the_fallback_for_an_older_torch_is_no_finding(tmp_path, caught, count):
    code = f"import torch\ntry:\n    torch.load(p, weights_only=True)\nexcept {caught}:\n    torch.load(p)\n"
    assert len(judged(tmp_path, {"a.py": code})) == count


def test_only_the_base_sampler_lost_its_argument(tmp_path):
    files = {"a.py": SAMPLER.format("Sampler", "rows"), "b.py": SAMPLER.format("RandomSampler", "rows")}
    assert not judged(tmp_path / "old", files, torch="2.9.1")
    after = mended(tmp_path / "new", files).files
    assert (after["a.py"], after["b.py"]) == (SAMPLER.format("Sampler", ""), files["b.py"])


def test_a_window_title_goes_to_the_manager(tmp_path):
    write(tmp_path, {"a.py": "fig.canvas.set_window_title('AP')\n"})
    assert not fix_for(tmp_path, target(matplotlib="3.5.3")).paths
    assert b"+fig.canvas.manager.set_window_title('AP')" in fix_for(tmp_path, target(matplotlib="3.6.0")).diff


def test_a_release_that_the_next_sentence_refuses_is_no_pin():
    text = "- PyTorch 1.2, a nightly build. It does not work with 1.2 or 1.2.1.\n"
    assert [(str(spec.span), firm) for _, spec, firm in document_specs(text)] == [(">=1.3", True)]


def test_a_portable_twin_is_offered_and_then_ends_the_errors(tmp_path):
    files = {
        "ops/setup.py": setup_py().replace("blur_cuda", "top_pool"),
        "ops/blur.cu": KERNEL.replace("TORCH_CHECK", "AT_CHECK"),
        "net.py": "import top_pool\ndef run(x):\n    return top_pool.forward(x)[0], top_pool.backward(x, x)[0]\n",
    }
    first = judged(tmp_path, files)[0]
    assert (first.severity, first.help[-1].command) == ("error", "torchmend fix --portable")
    assert "`--portable`" in fix_for(tmp_path, target()).notes[-1]
    fix_portable(tmp_path, apply=True)
    assert {one.severity for one in judged(tmp_path, {})} == {"warning"}
    assert not fix_for(tmp_path, target()).notes
