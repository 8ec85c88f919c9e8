"""Each extension is built where the program's imports will find it."""

from textwrap import dedent

import pytest

from torchmend.commands.repository import open_repository, read_repository
from torchmend.model.remedies import Rebuild, Terminal
from torchmend.planning.rebuilds import recipe_at, recipe_for, recipes

MAIN = "\nif __name__ == '__main__':\n    loss.backward()\n"


def setup_py(*names, more=""):
    modules = ", ".join(f"CUDAExtension({name!r}, ['kernel.cu'])" for name in names)
    return f"from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[{modules}]{more})\n"


def written(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text) + MAIN * (name == "train.py"))
    return root


def source_in(root, files):
    return read_repository(open_repository(written(root, files)))


CYTHON = "import numpy\nfrom Cython.Build import cythonize\nsetup(ext_modules=cythonize('walk.pyx'))\n"
LAYOUTS = {
    "a top-level name": (
        {"ops/setup.py": setup_py("fast"), "train.py": "import fast"},
        Rebuild(False, "ops"),
    ),
    "a bare name, imported through its folder": (
        {"ops/setup.py": setup_py("fast"), "train.py": "from ops.fast import fast"},
        Rebuild(True, "ops"),
    ),
    "a bare name, imported by a neighbour": (
        {"ops/setup.py": setup_py("fast"), "ops/__init__.py": "from . import fast", "train.py": "import ops"},
        Rebuild(True, "ops"),
    ),
    "a package at the top": (
        {"setup.py": setup_py("net._C"), "net/__init__.py": "", "train.py": "from net import _C"},
        Rebuild(True, "."),
    ),
    "a package in a folder that is put on the path": (
        {
            "lib/setup.py": setup_py("net._C"),
            "lib/net/__init__.py": "from net import _C",
            "train.py": "import sys\nsys.path.insert(0, 'lib')\nimport net",
        },
        Rebuild(True, "lib"),
    ),
    "a package that has to be installed": (
        {
            "parts/raster/setup.py": setup_py("splat._C"),
            "parts/raster/splat/__init__.py": "from . import _C",
            "train.py": "import splat",
        },
        Rebuild(False, "parts/raster"),
    ),
    "a package with no folder to build into": (
        {"points/setup.py": setup_py("points._ext"), "train.py": "import points._ext as ext"},
        Rebuild(False, "points"),
    ),
    "a source folder": (
        {
            "setup.py": setup_py("net._C", more=", package_dir={'': 'src'}"),
            "src/net/__init__.py": "from . import _C",
            "train.py": "import net",
        },
        Rebuild(False, "."),
    ),
    "Cython inside a package": (
        {
            "align/setup.py": CYTHON,
            "align/walk.pyx": "",
            "align/__init__.py": "from .align.walk import best",
            "train.py": "import align",
        },
        Rebuild(True, "align", ("align",)),
    ),
}


@pytest.mark.parametrize(("files", "rebuild"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_build_goes_where_the_imports_look(tmp_path, files, rebuild):
    assert [(one.rebuild, one.need) for one in recipes(source_in(tmp_path, files))] == [(rebuild, "required")]


def test_a_recipe_names_what_its_script_needs(tmp_path):
    files = {"a/setup.py": setup_py("fast"), "b/setup.py": CYTHON, "b/walk.pyx": ""}
    source = source_in(tmp_path, {**files, "train.py": "import fast, b.walk"})
    assert [(one.packages, one.has_cuda) for one in recipes(source)] == [
        (("setuptools", "wheel", "ninja"), True),
        (("setuptools", "Cython", "numpy"), False),
    ]
    assert recipe_for(source, "b.walk") == recipe_at(source, "b/walk.pyx") == recipes(source)[1]
    assert recipe_for(source, "other") is recipe_at(source, "train.py") is None


@pytest.mark.parametrize(
    ("train", "need"),
    [
        ("from ops.wrapper import run", "required"),
        ("try:\n    from ops.wrapper import run\nexcept:\n    run = None", "optional"),
        ("try:\n    import fast\nexcept ImportError:\n    raise SystemExit('build it')", "required"),
        ("try:\n    import fast\nexcept ImportError:\n    if not BUILDING:\n        raise", "required"),
        ("try:\n    import fast\nexcept ImportError:\n    if STRICT:\n        raise", "optional"),
        ("if args.fused:\n    import fast", "perhaps"),
        ("from other import fast", "unused"),
    ],
)
def test_the_need_follows_the_imports_and_not_the_extensions_own_test(tmp_path, train, need):
    files = {"ops/setup.py": setup_py("fast"), "ops/wrapper.py": "import fast", "train.py": train}
    files["ops/unit_test.py"] = "import fast\nif __name__ == '__main__':\n    fast.run()"
    assert [one.need for one in recipes(source_in(tmp_path, files))] == [need]


@pytest.mark.parametrize(
    ("rebuild", "terminal", "command"),
    [
        (Rebuild(False, "ops"), Terminal(), "--force-reinstall ./ops"),
        (Rebuild(False, "."), Terminal(repo="../net"), "--force-reinstall ../net"),
        (Rebuild(True, "."), Terminal(), "python setup.py build_ext --inplace --force"),
        (
            Rebuild(True, "my ops", ("a",)),
            Terminal(python="env/bin/python"),
            """(cd "my ops" && mkdir -p a && "$OLDPWD"/env/bin/python setup.py build_ext --inplace --force)""",
        ),
        (Rebuild(True, "ops"), Terminal("windows"), "ops\npython setup.py build_ext --inplace --force\npopd"),
    ],
)
def test_the_command_shows_the_folder(rebuild, terminal, command):
    assert rebuild.command(terminal).endswith(command)
