"""What `check` says about the imports that an environment lacks, on real, tiny environments."""

import json
import sys
import zipfile

import pytest
from fix_harness import write
from machine_kit import Env, row

from torchmend import check, snapshot
from torchmend.knowledge.history import tables_date

HARDWARE = {"gpus": "RTX 3090", "driver": "550.54"}
GIT = "git+https://github.com/openai/CLIP.git"


@pytest.fixture
def env(tmp_path):
    made = Env(tmp_path / "env")
    made.install_torch("2.4.1+cu121", "12.1")
    return made


def found(env, files, **options):
    root = write(env.root.parent / "repo", files)
    report = check(root, **({"python": env.root} if "machine" not in options else {}), **HARDWARE, **options)
    return report, [one for one in report.findings if one.cause == "package-missing"]


def steps(finding):
    return [words for step in finding.help if step.remedy.kind == "install" for words in step.remedy.steps]


def test_one_install_brings_all_that_is_missing_and_keeps_torch(env):
    env.install("numpy", "2.0.2")
    report, (finding,) = found(
        env, {"train.py": "import os, torch, numpy, yaml\nimport net\n", "net.py": "import easydict\n"}
    )
    assert (finding.severity, finding.confidence) == ("error", "confirmed")
    assert finding.details["values"] == ["easydict", "yaml"]
    assert [str(place) for place in (finding.location, *finding.related)] == ["net.py:1", "train.py:1"]
    assert steps(finding) == [("easydict", "PyYAML", "torch==2.4.1")]
    assert row(report, "imports").status == "error"


def test_an_old_torch_keeps_its_numpy(tmp_path):
    env = Env(tmp_path / "env")
    env.install_torch("2.1.0+cu118")
    assert steps(found(env, {"train.py": "import easydict\n"})[1][0]) == [
        ("easydict", "torch==2.1.0", "numpy<2")
    ]


def test_optional_imports_are_no_finding_and_the_rest_has_two_warnings(env):
    files = {
        "train.py": "try:\n    import apex\nexcept ImportError:\n    pass\ndef log():\n    import wandb\n",
        "demo.py": "import gradio\n",
        "old/a.py": "import caffe\n",
        "old/b.py": "import easydict\n",
    }
    report, warnings = found(env, files)
    assert not report.failed
    assert [one.details["values"] for one in warnings] == [["gradio", "wandb"], ["caffe", "easydict"]]


@pytest.mark.parametrize(
    ("installed", "missing"), [("ujson", []), ("simplejson", []), ("six", [["simplejson"]])]
)
def test_a_fallback_is_needed_only_if_the_first_choice_is_missing(env, installed, missing):
    env.install(installed, "1.0")
    script = "try:\n    import ujson\nexcept ImportError:\n    import simplejson\n"
    assert [one.details["values"] for one in found(env, {"train.py": script})[1]] == missing


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({}, []),
        ({"requirements.txt": "Frob-Nicate>=2\n"}, [("frob-nicate>=2", "torch==2.4.1")]),
        ({"environment.yml": "dependencies:\n  - frob-nicate=2\n"}, []),
        ({"requirements.txt": "frob\n"}, []),
    ],
)
def test_a_name_outside_the_table_is_installed_only_on_the_projects_word(env, files, install):
    (finding,) = found(env, {"train.py": "import frob_nicate\n", **files})[1]
    assert (finding.severity, finding.confidence, steps(finding)) == ("error", "likely", install)


def test_a_package_that_is_not_on_pypi_comes_from_its_own_address(env):
    ((address, _),) = steps(found(env, {"train.py": "import clip\n"})[1][0])
    assert address.startswith(GIT.removesuffix(".git"))
    assert steps(found(env, {"train.py": "import apex\n"})[1][0]) == []


def test_a_companion_comes_from_the_index_of_this_torch(env):
    first, second = steps(found(env, {"train.py": "import torchvision\n"})[1][0])
    assert first[:2] == ("--no-deps", "torchvision==0.19.1")
    assert second[:2] == ("numpy", "pillow")


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="torch 2.4 has no wheels for this Python")
def test_a_tied_package_gets_the_build_for_this_torch(env):
    (words,) = steps(found(env, {"train.py": "import torch_scatter\n"})[1][0])
    assert "https://data.pyg.org/whl/torch-2.4.0+cu121.html" in words


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [("peft\n", "<0.10"), ("peft==0.5.0\n", "peft==0.5.0"), ("peft==0.12.0\n", "<0.10")],
)
def test_the_range_is_the_one_that_the_uses_need(env, requirements, expected):
    files = {
        "train.py": "from peft import prepare_model_for_int8_training\n",
        "requirements.txt": requirements,
    }
    assert steps(found(env, files)[1][0])[-1][0].endswith(expected)


def test_empty_submodules_are_fetched_first(env):
    files = {"train.py": "import glow\n", ".gitmodules": '[submodule "w"]\n\tpath = waveglow\n'}
    assert found(env, files)[1][0].help[0].command == "git submodule update --init --recursive"


def test_without_torch_the_whole_environment_is_to_be_planned(tmp_path):
    (finding,) = found(Env(tmp_path / "env"), {"train.py": "import torch, yaml\n"})[1]
    assert (finding.severity, steps(finding)) == ("error", [])
    assert "plan --create" in finding.help[0].command


def _by_path_file(env, source):
    env.write("extra.pth", f"{source}\n")


def _by_setuptools_finder(env, source):
    env.write("__editable__.x-1.pth", "import __editable___x_finder; __editable___x_finder.install()\n")
    env.write("__editable___x_finder.py", f"MAPPING: dict[str, str] = {{'easydict': '{source}'}}\n")


def _by_editables(env, source):
    env.write("_x.pth", "import _editable_impl_x\n")
    env.write("_editable_impl_x.py", f"F.install()\nF.map_module('easydict', '{source}')\n")


def _by_code(env, source):
    env.write("x.pth", f"import sys; sys.path.insert(0, {str(source)!r})\n")


def _by_zipped_egg(env, source):
    with zipfile.ZipFile(env.site / "x-1-py3.egg", "w") as egg:
        egg.writestr("easydict/__init__.py", "")
    env.write("easy-install.pth", "./x-1-py3.egg\n")


def _without_metadata(env, source):
    env.write("easydict.cpython-311-x86_64-linux-gnu.so")


def _as_namespace(env, source):
    env.write("easydict/part/__init__.py")


@pytest.mark.parametrize(
    "install",
    [
        _by_path_file,
        _by_setuptools_finder,
        _by_editables,
        _by_code,
        _by_zipped_egg,
        _without_metadata,
        _as_namespace,
    ],
)
def test_each_way_of_installing_counts(env, tmp_path, install):
    install(env, write(tmp_path / "source", {"easydict/__init__.py": "raise SystemExit\n"}))
    report, missing = found(env, {"train.py": "import easydict\n"})
    assert (missing, row(report, "imports").status) == ([], "ok")


def test_a_leftover_folder_or_a_neighbour_in_a_namespace_is_not_the_package(env):
    env.write("easydict/__pycache__/x.pyc")
    env.write("google/auth/__init__.py")
    script = {"train.py": "import easydict\nfrom google.protobuf import text_format\n"}
    assert found(env, script)[1][0].details["values"] == ["easydict", "google.protobuf"]
    env.write("google/protobuf/__init__.py")
    assert found(env, script)[1][0].details["values"] == ["easydict"]


def test_a_hook_that_cannot_be_read_leaves_doubt(env):
    env.write("magic.pth", "import magic_loader\n")
    assert found(env, {"train.py": "import easydict\n"})[1][0].confidence == "likely"


def test_a_snapshot_tells_of_public_packages_only(env, tmp_path):
    env.install("acme_secret", "1.0")
    env.install("yacs", "0.1.8")
    saved = tmp_path / "machine.json"
    saved.write_text(snapshot(python=env.root, **HARDWARE))
    assert "acme" not in saved.read_text()
    files = {"train.py": "import acme_secret, yacs, easydict\n"}
    assert [one.details["values"] for one in found(env, files, machine=saved)[1]] == [["easydict"]]
    report, missing = found(env, {"train.py": "import acme_secret, yacs\n"}, machine=saved)
    assert (missing, row(report, "imports").status) == ([], "unknown")
    assert str(tables_date()) in row(report, "history").text


@pytest.mark.parametrize("modules", [None, {"names": [], "among": 1}])
def test_a_snapshot_from_another_release_leaves_it_unknown(env, tmp_path, modules):
    saved = json.loads(snapshot(python=env.root, **HARDWARE))
    del saved["modules"]
    (tmp_path / "machine.json").write_text(json.dumps(saved | ({"modules": modules} if modules else {})))
    report, missing = found(env, {"train.py": "import easydict\n"}, machine=tmp_path / "machine.json")
    assert (missing, row(report, "imports").status) == ([], "unknown")


def test_a_module_that_left_an_installed_library_is_one_finding_about_its_release(env):
    env.install("setuptools", "84.2.1")
    report, _ = found(env, {"train.py": "import pkg_resources\n"})
    assert [one.cause for one in report.findings] == ["dependency-too-new"]


def test_a_silenced_import_is_not_installed(env):
    (finding,) = found(env, {"train.py": "import yaml  # torchmend: ignore\nimport easydict\n"})[1]
    assert steps(finding) == [("easydict", "torch==2.4.1")]


def test_a_folder_that_a_loop_puts_on_the_path_is_the_projects(env):
    script = "import sys\nfor one in ['third/a']:\n    sys.path.insert(0, one)\nimport clip\n"
    assert found(env, {"train.py": script, "third/a/clip/__init__.py": ""})[1] == []


def test_a_requirement_that_may_be_private_is_not_installed(env):
    files = {
        "train.py": "import corp_lib\n",
        "requirements.txt": "-i https://corp.example/simple\ncorp-lib==1\n",
    }
    assert steps(found(env, files)[1][0]) == []
