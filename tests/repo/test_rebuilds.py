"""Each extension is built where the program's imports will find it."""

from textwrap import dedent

import pytest

import torchmend
from torchmend.commands.given import given_facts
from torchmend.commands.repository import open_repository, read_repository
from torchmend.diagnosis import diagnose
from torchmend.evidence.repo.project import read_project
from torchmend.model.observations import Observations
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
        (
            "try:\n    import fast\nexcept ImportError:\n    fast = None\n    if STRICT:\n        raise",
            "optional",
        ),
        ("try:\n    import fast\nexcept ImportError:\n    print('build it')", "perhaps"),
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


def findings_in(root, files):
    source = source_in(root, files)
    given = given_facts(gpus=["RTX 5090"], torch="2.14.1")
    return diagnose(Observations(given=given, source=lambda: source), strict=True).findings


def rebuilds_in(finding):
    return [step.remedy for step in finding.help if isinstance(step.remedy, Rebuild)]


@pytest.mark.parametrize(
    ("layout", "error"),
    [
        ("a top-level name", "ModuleNotFoundError: No module named 'fast'"),
        ("a bare name, imported through its folder", "ModuleNotFoundError: No module named 'ops.fast'"),
        ("a package at the top", "ImportError: cannot import name '_C' from 'net' (/r/net/__init__.py)"),
        ("a package that has to be installed", "ModuleNotFoundError: No module named 'splat'"),
        ("a package with no folder to build into", "ModuleNotFoundError: No module named 'points._ext'"),
        ("Cython inside a package", "ModuleNotFoundError: No module named 'align.align'"),
    ],
)
def test_explain_advises_the_build_that_works(tmp_path, layout, error):
    files, rebuild = LAYOUTS[layout]
    log = f'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n    {files["train.py"]}\n'
    found = torchmend.explain(f"{log}{error}\n", repo=written(tmp_path, files)).findings[0]
    assert (found.cause, rebuilds_in(found)) == ("extension-not-built", [rebuild])


def test_check_advises_the_build_that_a_fault_lies_in(tmp_path):
    flagged = setup_py("slow").replace(
        "])]", "], extra_compile_args={'nvcc': ['-arch=compute_80', '-code=sm_80']})]"
    )
    files = {"a/setup.py": setup_py("fast"), "b/setup.py": flagged, "a/kernel.cu": "", "b/kernel.cu": ""}
    found = findings_in(tmp_path, {**files, "train.py": "import fast\nfrom b import slow"})
    assert [one for finding in found for one in rebuilds_in(finding)] == [Rebuild(True, "b")]


def test_a_missing_header_is_traced_to_a_relative_flag(tmp_path):
    script = setup_py("fast", more=", cmdclass={'build_ext': BuildExtension}") + "flags = ['-Iinclude']\n"
    files = {"ops/setup.py": script, "ops/kernel.cu": '#include "own.h"', "ops/include/own.h": ""}
    log = "/r/ops/kernel.cu:1:10: fatal error: own.h: No such file or directory\n"
    found = torchmend.explain(log, repo=written(tmp_path, files)).findings[0]
    assert (found.cause, str(found.location)) == ("header-not-found", "ops/setup.py:3")


@pytest.mark.parametrize(
    ("train", "severity"),
    [("import fast", "error"), ("try:\n    import fast\nexcept ImportError:\n    fast = None", "warning")],
)
def test_an_optional_extension_fails_no_check(tmp_path, train, severity):
    files = {"ops/setup.py": setup_py("fast"), "ops/kernel.cu": "#include <THC/THC.h>\n", "train.py": train}
    assert [one.severity for one in findings_in(tmp_path, files)] == [severity]


LEFTOVERS = {
    "lib/net/__init__.py": "",
    "lib/net/layers.py": "from net import _C",
    "lib/net/crop/__init__.py": "",
    "lib/net/crop/build.py": """
        from torch.utils.ffi import create_extension
        ffi = create_extension('_ext.crop', sources=['src/crop.c'])
        if __name__ == '__main__':
            ffi.build()
    """,
    "lib/net/crop/wrapper.py": "from ._ext import crop",
    "lib/net/crop/src/crop.c": "#include <TH/TH.h>\nint crop(THFloatTensor *x);\n",
    "lib/net/crop/src/crop_cuda.c": "#include <THC/THC.h>\n",
    "lib/setup.py": setup_py("net._C").replace("['kernel.cu']", "glob('csrc/*.cu')"),
    "lib/csrc/kernel.cu": "",
    "lib/net/older/__init__.py": "from torch.legacy import nn",
}


@pytest.mark.parametrize(
    ("train", "apis"),
    [
        ("from net.layers import crop\n# from net.crop import wrapper", set()),
        ("from net.crop import wrapper", {"torch.utils.ffi"}),
        ("import net.older", {"torch.legacy"}),
        ("import importlib, net\nimportlib.import_module(args.name)", {"torch.legacy"}),
    ],
)
def test_a_dead_folder_neither_fails_a_check_nor_binds_a_plan(tmp_path, train, apis):
    found = findings_in(tmp_path, {**LEFTOVERS, "train.py": train})
    assert {one.api for one in read_project(tmp_path).bounds} & {"torch.utils.ffi", "torch.legacy"} == apis
    assert any(one.severity == "error" for one in found) == bool(apis)
