"""What a repository takes from other packages, and how surely its entry points come to it."""

from pathlib import PurePosixPath

import pytest
from fix_harness import write

from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.repo.usage import read_usage
from torchmend.model.usage import Passed, Reach, When

MAIN = 'if __name__ == "__main__":\n    pass\n'


def usage_of(root, files):
    return read_usage(open_repository(write(root, files)))


def standing(usage, name):
    use = usage.imports[name][0]
    if use.is_optional:
        return "optional"
    return "required" if use.is_required else "unreached" if use.reach is Reach.NONE else "sometimes"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import wandb", "required"),
        ("import os, wandb.sdk as w; x = 1", "required"),
        ("from wandb import (\n  init,  # why\n  log)", "required"),
        ("from wandb import *", "required"),
        ("class A:\n    import wandb", "required"),
        ("print 'Python 2'\nimport wandb", "required"),
        ("if __name__ == '__main__':\n    import wandb", "required"),
        (
            "def log():\n    import wandb\ndef main():\n    log()\nif __name__ == '__main__':\n    main()",
            "required",
        ),
        ("import importlib\nimportlib.import_module('wandb')", "required"),
        ("try:\n    import wandb\nexcept ImportError:\n    raise ImportError('install it')", "required"),
        ("try:\n    import wandb\nexcept:\n    print('no')\n    sys.exit(1)", "required"),
        ("try:\n    import wandb\nexcept KeyboardInterrupt:\n    pass", "required"),
        ("try:\n    import wandb\nfinally:\n    pass", "required"),
        ("def log():\n    import wandb", "sometimes"),
        ("def log():\n    import wandb\nif args.log:\n    log()", "sometimes"),
        ("def log(on):\n    if not on:\n        return\n    import wandb\nlog(False)", "sometimes"),
        ("if args.log:\n    import wandb", "sometimes"),
        ("if args.log:\n    pass\nelse:\n    import wandb", "sometimes"),
        ("try:\n    import wandb\nexcept ImportError:\n    wandb = None", "optional"),
        ("try: import wandb\nexcept (OSError, ModuleNotFoundError) as e: pass", "optional"),
        ("try:\n    import a\nexcept Exception:\n    pass\nelse:\n    import wandb", "optional"),
        ("with contextlib.suppress(ImportError):\n    import wandb", "optional"),
        ("if TYPE_CHECKING:\n    import wandb", "optional"),
        ("if is_wandb_available():\n    import wandb", "optional"),
        ("found = importlib.util.find_spec('wandb')\nif found:\n    import wandb", "optional"),
        ("if sys.platform == 'win32':\n    import wandb", "optional"),
        ("if False:\n    import wandb", "optional"),
    ],
)
def test_an_import_is_required_only_if_nothing_stands_before_it(tmp_path, script, expected):
    assert standing(usage_of(tmp_path, {"train.py": script + "\n"}), "wandb") == expected


def test_comments_strings_and_tests_import_nothing(tmp_path):
    files = {
        "train.py": '"""\nimport wandb\n"""\n# import cv2\nimport yaml\n',
        "tests/helper.py": "import hypothesis\n",
        "test_model.py": "import pytest\n",
    }
    assert list(usage_of(tmp_path, files).imports) == ["yaml"]


def test_a_file_counts_by_the_surest_way_to_it(tmp_path):
    files = {
        "train.py": "from net import build\ntry:\n    import net.fused\nexcept ImportError:\n    pass\n",
        "net/__init__.py": "from .build import build\n",
        "net/build.py": "import timm\ndef lazy():\n    from . import plots\nif __name__ == '__main__':\n    import thop\n",
        "net/plots.py": "import seaborn\n",
        "net/fused.py": "import apex\n",
        "net/old.py": "import caffe\n",
        "demo.py": "import gradio\n" + MAIN,
    }
    usage = usage_of(tmp_path, files)
    assert {name: standing(usage, name) for name in usage.imports} == {
        "timm": "required",
        **dict.fromkeys(("thop", "seaborn", "gradio"), "sometimes"),
        "apex": "optional",
        "caffe": "unreached",
    }


def test_modules_that_are_imported_by_name(tmp_path):
    scan = (
        "import importlib, os\nnames = [n[:-3] for n in os.listdir(__path__[0]) if n.endswith('_arch.py')]\n"
        "[importlib.import_module(f'archs.{name}') for name in names]\n"
    )
    files = {
        "train.py": "import archs, importlib\nimportlib.import_module('data.' + option)\n",
        "archs/__init__.py": scan,
        "archs/swin_arch.py": "import timm\n",
        "archs/notes.py": "import thop\n",
        "data/video.py": "import decord\n",
        "losses/perceptual.py": "import lpips\n",
        "config.yaml": "loss:\n  target: losses.perceptual.Loss\n",
    }
    usage = usage_of(tmp_path, files)
    names = ("timm", "thop", "decord", "lpips")
    assert [standing(usage, name) for name in names] == ["required", *["sometimes"] * 3]


@pytest.mark.parametrize(
    ("files", "main"),
    [
        ({"train.py": "", "demo.py": MAIN, "train_moe.py": MAIN}, ["train.py"]),
        ({"tools/train_net.py": MAIN, "tools/test_net.py": MAIN, "old/train.py": MAIN}, ["tools/train_net.py"]),
        ({"a.py": "loss.backward()\n", "b.py": MAIN}, ["a.py"]),
        ({"train_a.py": MAIN, "train_b.py": MAIN, "README.md": "    python train_b.py train_a.py\n"}, ["train_b.py"]),
        ({"train_a.py": "", "x/train_b.py": "", "go.sh": "torchrun x/train_b.py", "README.md": "bash go.sh"}, ["x/train_b.py"]),
        ({"app.py": "", "infer.py": "", "README.md": "python infer.py"}, ["infer.py"]),
        ({"app.py": "import helper", "helper.py": ""}, ["app.py"]),
        ({"setup.py": "", "src/lib/__init__.py": "", "examples/train.py": MAIN}, ["src/lib/__init__.py"]),
        ({"pyproject.toml": '[project.scripts]\ngo = "lib.train:main"', "lib/__init__.py": "", "lib/train.py": ""}, ["lib/train.py"]),
    ],
)  # fmt: skip
def test_the_main_entry_points(tmp_path, files, main):
    assert list(usage_of(tmp_path, files).main) == main


@pytest.mark.parametrize("command", [["python", "tools/demo.py", "x.py"], ["python", "-m", "tools.demo"]])
def test_a_command_names_the_main_entry_point(tmp_path, monkeypatch, command):
    monkeypatch.chdir(write(tmp_path, {"train.py": "import wandb\n", "tools/demo.py": "import gradio\n"}))
    usage = read_repository(open_repository("."), command=command).usage()
    assert (standing(usage, "gradio"), standing(usage, "wandb")) == ("required", "sometimes")
    assert usage.main == (str(PurePosixPath("tools/demo.py")),)


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("import utils.logger", {"utils/logger.py": ""}),
        ("from datasets import build", {"datasets/__init__.py": ""}),
        ("from datasets.coco import build", {"datasets/coco.py": ""}),
        ("import timm", {"src/timm/__init__.py": ""}),
        ("import _paths, pycocotools.coco", {"_paths.py": "import sys\nsys.path.append(join(here, 'lib'))\n", "lib/pycocotools/coco.py": ""}),
        ("import clip", {"run.sh": "PYTHONPATH=$PWD/extra python train.py", "extra/clip/__init__.py": ""}),
        ("import clip", {"third_party/CLIP/setup.py": "", "third_party/CLIP/clip/__init__.py": ""}),
        ("import box_util", {"some/where/box_util.py": ""}),
        ("import simple_knn._C", {".gitmodules": '[submodule "a"]\n\tpath = submodules/simple-knn\n'}),
        ("import blur_cuda", {"ops/setup.py": "CUDAExtension(\n    'blur_cuda', [])\n"}),
        ("import blur_cuda", {"ops/a.cpp": "PYBIND11_MODULE(blur_cuda, m) {}\n"}),
        ("import nms", {"nms.pyx": ""}),
        ("import nms", {"nms.cpython-36m-x86_64-linux-gnu.so": ""}),
        ("import renamed", {"setup.py": "setup(package_dir={'renamed': 'code'})\n"}),
    ],
)  # fmt: skip
def test_the_projects_own_modules_are_no_packages(tmp_path, statement, files):
    usage = usage_of(tmp_path, {"train.py": statement + "\n", **files})
    assert set(usage.imports) <= {"sys"}
    assert usage.own


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("import wandb", {"loggers/__init__.py": "", "loggers/wandb.py": ""}),
        ("import wandb, loggers.wandb", {"loggers/wandb.py": "import wandb\n"}),
        ("from datasets import load_dataset", {"datasets/README.md": ""}),
        ("from datasets import load_dataset", {"datasets/download.py": ""}),
    ],
)
def test_a_namesake_off_the_path_hides_no_package(tmp_path, statement, files):
    usage = usage_of(tmp_path, {"train.py": statement + "\n", **files})
    assert [standing(usage, name) for name in usage.imports] == ["required"]


def test_an_ignored_or_linked_folder_is_still_the_projects(tmp_path):
    write(
        tmp_path,
        {"repo/train.py": "import legacy, shared\n", "repo/legacy/__init__.py": "", "other/a.py": ""},
    )
    (tmp_path / "repo/shared").symlink_to(tmp_path / "other")
    assert not read_usage(open_repository(tmp_path / "repo", ["legacy"])).imports


def chains(usage):
    return {use.name: use for use in usage.uses if not use.module}


def test_chains_are_followed_through_aliases_with_their_arguments(tmp_path):
    script = "import scipy.misc as m, numpy\nfrom a.b import c as d\n# 图\nm.imread(p, 1, mode=x)\nd(*p, k=1)\n[*numpy.x.y]\n"
    found = chains(usage_of(tmp_path, {"train.py": script}))
    assert {name: use.passed for name, use in found.items()} == {
        "scipy.misc.imread": Passed(2, ("mode",), True),
        "a.b.c": Passed(0, ("k",), False),
        "numpy.x.y": None,
    }
    assert script[slice(*found["scipy.misc.imread"].spot[1:3])] == "m.imread(p, 1, mode=x)"


@pytest.mark.parametrize(
    "rest",
    [
        "def f(io):\n    io.gone()",
        "def f(a, *io: int):\n    io.gone()",
        "def f(io=None):\n    io.gone()",
        "def f():\n    io = g()\n    io.gone()",
        "def f():\n    for _, io in g():\n        io.gone()",
        "with g() as io:\n    io.gone()",
        "f = lambda io: io.gone()",
        "x = [io.gone() for io in g()]",
        "class io:\n    pass\nio.gone()",
        "import io\nio.gone()",
        "from .local import io\nio.gone()",
        "from mine import *\nio.gone()",
        "self.io.gone(); g().io.gone(); g(io=1)",
        "io.gone = 1\nio.gone()",
        "setattr(io, 'gone', 1)\nio.gone()",
    ],
)
def test_a_name_with_another_meaning_is_no_use_of_the_library(tmp_path, rest):
    files = {"train.py": f"from skimage import io\n{rest}\n", "mine.py": "import io\n"}
    assert "skimage.io.gone" not in chains(usage_of(tmp_path, files))


@pytest.mark.parametrize(
    ("rest", "when"),
    [
        ("io.gone()", When.ALWAYS),
        ("def f(a=io.gone): pass", When.ALWAYS),
        ("def f(a: io.gone): pass", When.ALWAYS),
        ("class A:\n    io = 1\n    def forward(self): io.gone()\nA()", When.CALLED),
        ("def f(): io.gone()\ndef g(): f()\ng()", When.CALLED),
        ("def f(): io.gone()\ndef g(): f()", When.PERHAPS),
        ("def f(): io.gone()\n__all__ = ['f']  # f", When.PERHAPS),
        ("class A:\n    def plot(self): io.gone()\nA()", When.PERHAPS),
        ("class A(Trainer):\n    def on_step(self): io.gone()\nA()", When.CALLED),
        ("x = io.gone() if option else 0", When.PERHAPS),
        ("x = hasattr(io, 'gone') and io.gone()", When.GUARDED),
        ("def f():\n    if version > '1':\n        return\n    io.gone()\nf()", When.GUARDED),
        ("def f():\n    a: io.gone = 1\nf()", When.GUARDED),
        ("try:\n    io.gone()\nexcept AttributeError:\n    pass", When.GUARDED),
    ],
)
def test_when_a_use_runs(tmp_path, rest, when):
    files = {"train.py": "import model\n", "model.py": f"from skimage import io\n{rest}\n"}
    assert chains(usage_of(tmp_path, files))["skimage.io.gone"].when is when
