"""The whole loop, on small projects of the old kind, with real installs and real rehearsals."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import notebook_kit
import pytest
from mend_support import TRAINING, Place, on_linux, tried

import torchmend

pytestmark = [pytest.mark.slow, on_linux]
EXAMPLE = Path(__file__).parents[2] / "examples/old-project"


@pytest.fixture
def place(tmp_path, monkeypatch):
    return Place(tmp_path, monkeypatch)


def test_the_example_is_mended_in_a_scratch_layer_then_applied_and_undone(cli, place):
    place.borrow_packages()
    shutil.copytree(EXAMPLE, place.repo, dirs_exist_ok=True)
    before = place.both()
    status, found, printed = place.mend(cli)
    assert (status, found["outcome"], found["applied"], place.both()) == (0, "runs", False, before)
    assert all(
        line in found["diff"] for line in ("+    return hits.reshape(-1)", "astype(float)", "loss.item()")
    )
    assert any(one.startswith("torch==") for one in found["requirements"])
    assert "scratch" not in printed
    shown = (EXAMPLE.parents[1] / "README.md").read_text("utf-8").split("```text\n")[1].split("```")[0]
    assert [
        line for line in shown.splitlines() if "trying" not in line and line.rstrip(" .") not in printed
    ] == []
    assert "--apply -- python train.py" in printed

    status, again, _ = place.mend(cli, "--apply")
    assert (status, again["rounds"], again["diff"], again["actions"]) == (
        0,
        1,
        found["diff"],
        found["actions"],
    )
    assert "hits.reshape(-1)" in (place.repo / "train.py").read_text()
    assert (cli("mend", "--undo")[0], place.both()) == (0, before)


def test_a_project_that_trains_is_left_alone(cli, place):
    place.borrow_packages()
    place.write({"train.py": TRAINING, "unused.py": "from torch._six import container_abcs"})
    before = place.both()
    status, found, _ = place.mend(cli, "--apply")
    assert (status, found["actions"], found["rounds"], place.both()) == (0, [], 1, before)


def test_an_unknown_library_is_searched_and_its_dependents_move_with_it(cli, place):
    place.index.wheel("gadget", "1.0", code="raise ImportError('too old')")
    place.index.wheel("gadget", "2.0", code="def make(): pass")
    place.index.wheel("gadget", "3.0", code="")
    place.index.wheel("gadget", "4.0", code="")
    place.index.wheel("addon", "1.0", requires=["gadget<3"])
    place.index.wheel("addon", "2.0", requires=["gadget>=3"])
    place.install("gadget", "addon")
    place.write({"train.py": "import gadget\ngadget.make()\nprint('made')"})
    before = place.both()
    status, found, printed = place.mend(cli)
    assert (status, tried(found), found["diff"]) == (0, [("gadget==3.0", False), ("gadget==2.0", True)], "")
    assert printed.index("downloading") < printed.index("round 2")
    assert ({"gadget==2.0", "addon==1.0"} <= set(found["requirements"]), place.both()) == (True, before)

    shutil.rmtree(place.index.root)  # Neither the apply nor the undo needs it.
    assert place.mend(cli, "--apply")[1]["rounds"] == 1
    assert place.asks("import gadget; print(gadget.make())") == "None"
    assert sorted(one.name for one in place.site.glob("*-info")) == [
        "addon-1.0.dist-info",
        "gadget-2.0.dist-info",
    ]
    assert (cli("mend", "--undo")[0], place.both()) == (0, before)


def test_the_search_starts_at_the_date_of_the_code(cli, place):
    for year in range(2016, 2025):
        place.index.wheel("gadget", f"{year}.0", f"{year}-01-01", code="def make(): pass" * (year == 2019))
    place.install("gadget")
    place.write({"train.py": "from gadget import make"})
    dated = {**os.environ, **{f"GIT_{who}_DATE": "2019-06-01T00:00:00" for who in ("AUTHOR", "COMMITTER")}}
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm first"):
        subprocess.run(["git", *words.split()], check=True, env=dated)
    assert tried(place.mend(cli)[1]) == [("gadget==2019.0", True)]


def test_a_release_that_breaks_something_earlier_is_taken_back(cli, place):
    place.index.wheel("gadget", "1.0", code="def make(): pass")
    place.index.wheel("gadget", "2.0", code="def early(): pass")
    place.install("gadget")
    place.write({"train.py": "import gadget\ngadget.early()\ngadget.make()"})
    status, found, printed = place.mend(cli, "--apply")
    assert (status, found["outcome"], tried(found)) == (1, "stuck", [("gadget==1.0", False)])
    assert "has no attribute 'make'" in found["reason"]
    assert "failed sooner" in printed
    assert (place.site / "gadget-2.0.dist-info").is_dir()


def test_only_what_the_project_declares_is_installed(cli, place):
    for name in ("declared", "stranger"):
        place.index.wheel(name, "1.0")
    place.write({"train.py": "import declared\nimport stranger", "requirements.txt": "declared"})
    status, found, _ = place.mend(cli)
    assert (status, found["outcome"], found["packages"]) == (
        1,
        "stuck",
        [{"name": "declared", "old": None, "new": "1.0"}],
    )
    assert "stranger" in found["reason"]


def test_a_package_that_only_the_jobs_own_error_names_is_not_installed(cli, place):
    place.index.wheel("stranger", "1.0")
    error = (
        "This modeling file requires the following packages that were not found in your environment: stranger"
    )
    place.write({"train.py": f"raise ImportError('{error}. Run `pip install stranger`')"})
    assert place.mend(cli)[1]["packages"] == []


def test_an_edit_that_can_change_results_waits_for_unsafe(cli, place):
    place.write({"train.py": "for part in range(8 / 2):\n    print(part)"})
    status, found, printed = place.mend(cli)
    assert (status, found["outcome"], found["diff"]) == (1, "stuck", "")
    assert "`//`" in found["ways_on"][0]["text"]
    assert "--unsafe -- python train.py" in printed
    assert "+for part in range(8 // 2):" in place.mend(cli, "--unsafe")[1]["diff"]
    assert place.mend(cli, "--apply")[1]["diff"] == ""  # What `--unsafe` allowed is not reused without it.


def test_missing_data_is_named_with_the_readmes_lines_and_the_work_is_kept(cli, place):
    place.write(
        {
            "tools/train.py": "import helper\nopen('data/birds/list.txt')",
            "helper.py": "",
            "README.md": "# Ours\n\nIt is fast.\n\nUnpack the archive into `data/birds`.",
        }
    )
    status, found, printed = place.mend(cli, command="python tools/train.py")
    assert (status, found["outcome"], found["needs"]["paths"]) == (1, "needs-data", ["data/birds/list.txt"])
    assert ([one["line"] for one in found["needs"]["docs"]], "README.md:5" in printed) == ([5], True)
    place.write({"data/birds/list.txt": ""})
    status, found, _ = place.mend(cli, command="python tools/train.py")
    assert (status, found["rounds"], found["settings"]) == (0, 1, {"PYTHONPATH": str(place.repo)})
    assert subprocess.run(found["command"], shell=True, check=False).returncode == 0


def test_work_on_a_file_that_has_changed_since_is_not_reused(cli, place):
    place.write({"train.py": "print(list(xrange(2)))"})
    place.mend(cli)
    place.write({"train.py": "# mine\nprint(list(xrange(3)))"})
    place.mend(cli, "--apply")
    assert (place.repo / "train.py").read_text() == "# mine\nprint(list(range(3)))"


def test_the_rounds_have_a_limit_and_the_next_call_goes_on(cli, place):
    place.write({"train.py": "xrange(1)\n{}.iteritems()\nunicode(1)"})
    status, found, _ = place.mend(cli, "--rounds", 2)
    assert (status, found["rounds"], tried(found), "--rounds" in found["reason"]) == (
        1,
        2,
        [("edit", True)],
        True,
    )
    assert place.mend(cli)[1]["rounds"] == 3


def test_an_editable_install_and_an_absolute_path_lead_to_the_scratch_copy(cli, place):
    place.write({"src/ours/__init__.py": "xrange(1)", "train.py": "import ours\nunicode(1)"})
    (place.site / "__editable__.ours.pth").write_text(str(place.repo / "src"))
    status, found, _ = place.mend(cli, command=f"A=1 {place.python} {place.repo / 'train.py'}")
    assert (status, found["files"]) == (0, ["src/ours/__init__.py", "train.py"])


def test_a_launcher_is_the_environments_own(cli, place):
    place.borrow_packages()
    parser = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--local_rank')\nparser.parse_args()"
    place.write(
        {
            "train.py": parser + TRAINING,
            "go.sh": "python -m torch.distributed.launch --nproc_per_node 1 train.py",
        }
    )
    status, found, _ = place.mend(cli, command="sh go.sh")
    assert (status, "'--local_rank', '--local-rank'" in found["diff"]) == (0, True)


def test_an_error_that_the_script_hides_is_no_pass(cli, place):
    place.borrow_packages()
    place.write(
        {"train.py": TRAINING.replace("torch.ones(2)", "torch.ones(3)"), "go.sh": "python train.py | cat"}
    )
    status, found, _ = place.mend(cli, command="sh go.sh")
    assert (status, found["outcome"], found["diff"]) == (1, "stuck", "")


SETUP = """
from setuptools import Extension, setup
setup(name="fast", ext_modules=[Extension("NAME", ["fast.c"])])
"""
MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "compiled", -1, NULL};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
def test_an_extension_is_built_and_undone(cli, place):
    place.borrow_packages()
    place.write(
        {
            "setup.py": SETUP.replace("NAME", "ops.fast"),
            "fast.c": MODULE,
            "ops/__init__.py": "",
            "train.py": "import ops.fast",
        }
    )
    before = place.both()
    status, found, _ = place.mend(cli)
    assert (status, tried(found), place.both()) == (0, [("rebuild", True)], before)
    assert "compiles and links" in " ".join(found["proved"])
    place.mend(cli, "--apply")
    assert place.asks("import ops.fast; print(ops.fast.__doc__)") == "compiled"
    assert (cli("mend", "--undo")[0], place.both()) == (0, before)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
def test_a_build_that_fails_is_reported_with_its_first_error(cli, place):
    place.borrow_packages()
    place.write(
        {
            "setup.py": SETUP.replace("NAME", "ops.fast"),
            "fast.c": "#include <absent.h>",
            "ops/__init__.py": "",
            "train.py": "import ops.fast",
        }
    )
    status, found, _ = place.mend(cli)
    assert (status, found["outcome"], "absent.h" in found["actions"][0]["result"]) == (1, "stuck", True)


def test_a_killed_call_changes_nothing_and_the_next_one_tidies_up(cli, place, tmp_path):
    place.write({"train.py": "xrange(1)\nimport time\ntime.sleep(60)"})
    before = place.both()
    words = [
        sys.executable,
        "-m",
        "torchmend",
        "mend",
        "--gpu",
        "T4",
        "--python",
        place.env,
        "--apply",
        "--",
        "python",
        "train.py",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        assert any("round 2" in line for line in process.stderr)
        process.kill()
    assert place.both() == before
    place.write({"train.py": "pass"})
    assert (place.mend(cli)[0], list(tmp_path.glob("cache/torchmend/mend/*/scratch"))) == (0, [])


def test_an_edit_of_the_users_during_the_call_is_not_overwritten(place):
    place.write({"train.py": "xrange(1)\n"})

    def meanwhile(sentence):
        if "round 1" in sentence:
            place.write({"train.py": "xrange(1)\nmine = 1\n"})

    with pytest.raises(torchmend.InputError, match="has changed since"):
        torchmend.mend(["python", "train.py"], python=place.env, gpus="T4", apply=True, announce=meanwhile)
    assert (place.repo / "train.py").read_text() == "xrange(1)\nmine = 1\n"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
def test_a_build_script_cannot_write_through_to_the_data(cli, place):
    place.borrow_packages()
    setup = "open('../index/pip/index.html', 'w')" + SETUP.replace("NAME", "ops.fast")
    place.write({"setup.py": setup, "fast.c": MODULE, "ops/__init__.py": "", "train.py": "import ops.fast"})
    assert "PermissionError" in place.mend(cli)[1]["actions"][0]["result"]
    assert (place.index.root / "pip/index.html").read_text()


def test_a_package_from_elsewhere_is_not_replaced_by_its_namesake_on_the_index(cli, place):
    place.install(place.index.wheel("gadget", "2.0"))
    place.index.wheel("gadget", "1.0", code="def make(): pass")
    place.write({"train.py": "import gadget\ngadget.make()"})
    assert place.mend(cli)[1]["actions"] == []


def test_a_pin_is_dropped_once_the_user_has_mended_its_line(cli, place):
    place.index.wheel("gadget", "1.0", code="def make(): pass")
    place.index.wheel("gadget", "2.0")
    place.install("gadget")
    place.write({"train.py": "import gadget\ngadget.make()"})
    assert place.mend(cli)[1]["packages"]
    place.write({"train.py": "import gadget"})
    assert place.mend(cli, "--apply")[1]["packages"] == []


def test_a_launch_script_may_activate_the_environment_beside_the_project(cli, place):
    place.index.wheel("declared", "1.0")
    place.write(
        {
            "train.py": "import declared",
            "requirements.txt": "declared",
            "go.sh": ". ../env/bin/activate\npython train.py",
        }
    )
    assert place.mend(cli, command="sh go.sh")[0] == 0


def test_another_environments_python_is_refused(cli, place):
    place.write({"train.py": "pass"})
    status, _, err = cli("mend", "--gpu", "T4", "--python", place.env, "--", sys.executable, "train.py")
    assert (status, "chooses the Python" in err) == (2, True)


@pytest.mark.parametrize(
    ("command", "outcome", "said"),
    [
        ("python train.py --lang python", "runs", "it runs"),
        ("python LINK/train.py --lang python", "runs", "it runs"),
        ("python train.py", "needs-data", "data/list.txt"),
        ("python trian.py", "stuck", "can't open file"),
        ("sh go.sh", "stuck", "can't open file"),
    ],
)
def test_ordinary_commands(cli, place, tmp_path, command, outcome, said):
    script = "import sys\nxrange(1)\nif sys.argv[2:] != ['python']:\n    sys.exit('data/list.txt not found')"
    place.write({"train.py": script, "go.sh": "python trian.py | cat"})
    (tmp_path / "link").symlink_to(place.repo)
    _, found, printed = place.mend(cli, command=command.replace("LINK", str(tmp_path / "link")))
    assert (found["outcome"], said in printed.rpartition("Proved" if outcome == "runs" else "\n\n")[2]) == (
        outcome,
        True,
    )


def test_a_copy_of_a_library_takes_its_compiled_part_from_the_real_one(cli, place):
    wheel = place.index.wheel("pycocotools", "2.0")
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("pycocotools/__init__.py", "")
        archive.writestr("pycocotools/_mask.py", "")
    place.write(
        {
            "pycocotools/__init__.py": "",
            "pycocotools/mask.py": "from . import _mask",
            "train.py": "import pycocotools.mask",
        }
    )
    status, found, _ = place.mend(cli)
    assert (status, found["files"], found["packages"][0]["name"]) == (
        0,
        ["pycocotools/__init__.py"],
        "pycocotools",
    )


def test_a_handler_that_fails_does_not_hide_the_first_error(cli, place):
    place.write({"train.py": "try:\n    trainer = xrange(1)\nfinally:\n    print(trainer)"})
    assert place.mend(cli)[0] == 0


def test_a_file_that_a_loaders_worker_lacks_is_data(cli, place):
    place.borrow_packages()
    place.write(
        {
            "train.py": """
            import os, torch
            def read(number):
                path = f"kitti/{number[0]}.txt"
                assert os.path.exists(path)
            list(torch.utils.data.DataLoader(range(2), collate_fn=read, num_workers=1))
            """
        }
    )
    assert place.mend(cli)[1]["needs"]["paths"] == ["kitti/0.txt"]


def test_a_failure_in_the_code_is_cured_in_its_config(cli, place):
    place.borrow_packages()
    shutil.copytree(EXAMPLE.with_name("chunk-sizes"), place.repo, dirs_exist_ok=True)
    status, found, _ = place.mend(cli, "--unsafe")
    assert (status, found["files"]) == (0, ["config.json"])


def test_an_optional_package_is_installed_once_the_project_asks_for_it(cli, place):
    place.index.wheel("einops", "1.0")
    place.write(
        {
            "train.py": "try:\n    import einops\nexcept ImportError:\n    einops = None\nassert einops, 'einops is not installed'"
        }
    )
    assert tried(place.mend(cli)[1]) == [("einops", True)]


def test_a_function_that_the_project_defines_once_is_imported(cli, place):
    place.write(
        {
            "train.py": "from tools.a import *\nhelp_me()",
            "tools/a.py": "",
            "tools/b.py": "def help_me(): pass",
        }
    )
    status, found, _ = place.mend(cli)
    assert (status, "+from tools.b import help_me" in found["diff"]) == (0, True)


def test_the_loop_works_where_the_sandbox_is_a_copy(place):
    place.borrow_packages()
    place.index.wheel("declared", "1.0")
    script = "import declared\nxrange(1)\nopen('data/out.txt', 'w')" + TRAINING
    place.write({"train.py": script, "requirements.txt": "declared", "data/out.txt": "mine"})
    before, machine = place.both(), Path(__file__).parents[1] / "rehearse/programs/machine.py"
    words = ["mend", "--gpu", "T4", "--python", place.env, "--format", "json", "--", "python", "train.py"]
    done = subprocess.run(
        [sys.executable, machine, "no-unshare", "--", sys.executable, "-m", "torchmend", *words],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["rehearsal"]["sandbox"], report["rehearsal"]["steps"], place.both()) == ("copy", 3, before)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--gpu T4 python train.py", "after `--`"),
        ("--gpu T4 --", "after `--`"),
        ("--gpu T4 --python env --create new -- python train.py", "give one of them"),
        ("--gpu T4 --torch 2.8 -- python train.py", "are for the new environment"),
        ("--gpu T4 --rounds 0 -- python train.py", "--rounds takes a number"),
        ("--gpu T4 --create ../index -- python train.py", "exists already"),
        ("--gpu T4 -- ../env/bin/python train.py", "has no torch"),
        ("--gpu T4 --python ../env -- no-such-program", "cannot start `no-such-program`"),
        ("absent --gpu T4 -- python train.py", "does not exist"),
        ("--undo --apply", "cannot go with"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(cli, place, words, message):
    before = place.both()
    status, out, err = cli("mend", *words.split())
    assert (status, out, message in err, place.both()) == (2, "", True, before), err


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_every_form_speaks_chinese_and_hides_secrets(cli, place, form):
    place.write({"train.py": "xrange(1)\nopen('数据/a.txt')"})
    command = "python train.py --api-key hunter2hunter2hunter2"
    printed = place.mend(cli, "--lang", "zh", "--format", form, command=command)[2]
    assert ("Python 2 的名称" in printed, "数据/a.txt" in printed, "hunter2" in printed) == (
        True,
        True,
        False,
    )


def test_the_command_starts_where_its_data_is(cli, place):
    place.write(
        {
            "src/train.py": "import sys\nprint(open('data/a.txt').read(), open(sys.argv[2]).read())\nxrange(1)",
            "src/data/a.txt": "one",
            "more.txt": "two",
        }
    )
    for options in ([], ["--apply"], []):
        status, found, _ = place.mend(cli, *options, command="python src/train.py --list more.txt")
        assert (status, found["outcome"]) == (0, "runs")
    assert found["rounds"] == 1
    assert subprocess.check_output(found["command"], shell=True, text=True) == "one two\n"


def test_a_device_number_that_the_run_never_uses_stops_nothing(cli, place):
    place.borrow_packages()
    configs = "small = {'device_id': 0}\nlarge = {'device_id': 7}\n"
    place.write({"train.py": configs + TRAINING})
    assert place.mend(cli)[1]["outcome"] == "runs"
    place.write({"train.py": TRAINING + "model.cuda(7)\n"})
    assert place.mend(cli)[1]["outcome"] == "stuck"


def test_a_release_that_drops_an_assignment_is_pinned_back(cli, place):
    place.borrow_packages()
    # As much of pandas as matters here. tests/learning has the real one.
    code = """
import importlib, pathlib, sys, warnings
__version__, __path__ = "{}", [str(pathlib.Path("stubs").resolve())]
errors = importlib.import_module("pandas.errors")
def assign(): {}
"""
    place.index.wheel("pandas", "2.3", code=code.format("2.3", "pass"))
    place.index.wheel(
        "pandas", "3.0", code=code.format("3.0", "warnings.warn('', errors.ChainedAssignmentError)")
    )
    place.install("pandas")
    place.write(
        {
            "stubs/errors.py": "class ChainedAssignmentError(Warning): pass",
            "train.py": "import torch, pandas\npandas.assign()\n" + TRAINING,
        }
    )
    status, found, _ = place.mend(cli)
    assert (status, tried(found)) == (0, [("pandas<3", True)])


def test_a_release_gets_no_credit_for_a_lucky_run(cli, place, tmp_path):
    code = "def play(): assert len(open('{}').read()) % 2, 'unlucky'"
    for version in ("1.0", "2.0", "3.0"):
        place.index.wheel("gadget", version, code=code.format(tmp_path / "runs"))
    place.install("gadget")
    (tmp_path / "runs").write_text("x")
    place.write({"train.py": f"import gadget\nprint(file=open('{tmp_path}/runs', 'a'))\ngadget.play()"})
    status, found, _ = place.mend(cli, "--unprotected")
    assert (status, tried(found), found["packages"]) == (1, [("gadget==2.0", False)], [])
    assert "only in some runs" in found["actions"][0]["result"]


def test_only_the_notebook_that_is_started_is_edited(cli, place):
    place.borrow_packages()
    for name in ("first.ipynb", "train.ipynb"):
        notebook_kit.write(place.repo / name, "import numpy as np\nprint(np.float(1))")
    status, found, _ = place.mend(cli, command="first.ipynb")
    assert (status, found["files"]) == (0, ["first.ipynb"])


def test_a_rewrite_is_not_blamed_for_an_unlucky_run(cli, place, tmp_path):
    (tmp_path / "runs").write_text("")
    counting = f"print(file=open('{tmp_path}/runs', 'a'))\nassert len(open('{tmp_path}/runs').read()) != 2\n"
    place.write({"train.py": counting + "{}.iteritems()"})
    status, found, _ = place.mend(cli, "--unprotected")
    assert (status, tried(found), found["rounds"]) == (0, [("edit", True)], 3)
    assert found["not_proved"][0].startswith("some rehearsals failed at train.py:2 and others did not")
