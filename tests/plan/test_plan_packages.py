"""The releases that a plan chooses beside torch, from the shipped history."""

import datetime
import shlex
from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet
from plan_support import machine, planned, write

from torchmend.evidence.repo.project import read_project
from torchmend.knowledge.installing import lore
from torchmend.planning import shelf

RTX_3090 = {"python": "3.10", "driver": "580"}


@pytest.fixture
def plan_of(tmp_path):
    def make(files, gpu="RTX 3090", day=None, options=None, **facts):
        found = read_project(write(tmp_path, files), whole=True)
        committed = day and datetime.date.fromisoformat(day)
        found = replace(found, needs=found.needs._replace(committed=committed))
        return planned(machine(gpu, **RTX_3090 | facts), found, **options or {})

    return make


def package(plan, name):
    return next(one for one in plan.packages if one.name == name)


def admits(plan, name, *versions):
    return [version in SpecifierSet(package(plan, name).specifier) for version in versions]


def reasons(plan):
    return {one.name: one.reason for one in plan.choices}


def test_a_name_holds_an_unpinned_library(plan_of):
    plan = plan_of({"train.py": "import cv2\nfrom huggingface_hub import cached_download\n"})
    assert admits(plan, "huggingface-hub", "0.25.2", "0.26.0") == [True, False]
    assert "cached_download` (train.py:2)" in reasons(plan)["huggingface-hub"]
    assert (plan.date.basis, "opencv-python" in plan.commands[-1]) == ("names", True)


def test_a_pin_that_holds_is_kept_without_a_word(plan_of):
    plan = plan_of({"requirements.txt": "timm==0.6.13\nyacs==0.1.8\n"})
    assert [one.requirement for one in plan.packages][:2] == ["timm==0.6.13", "yacs==0.1.8"]
    assert not reasons(plan).keys() & {"timm", "yacs"}


@pytest.mark.parametrize(
    ("pin", "python", "moved", "why"),
    [
        ("numpy==1.19.2", "3.12", "numpy==1.26.0", "no wheel for Python 3.12"),
        ("soundfile==0.10.3.post1", "3.10", "soundfile==0.12.0", "a system library"),
        ("timm==0.3.2", "3.10", "timm==0.4.5", "torch<1.9"),
        ("timm==0.6.12", "3.11", "timm==0.6.13", "python<3.11"),
        ("librosa==0.8.0", "3.12", "librosa==0.9.0", "numpy<1.24"),
    ],
)
def test_a_pin_that_cannot_hold_moves_as_little_as_it_can(plan_of, pin, python, moved, why):
    plan = plan_of({"requirements.txt": pin}, python=python)
    assert plan.packages[0].requirement == moved
    assert why in reasons(plan)[plan.packages[0].name]


def test_a_pin_goes_back_if_torch_needs_that(plan_of):
    plan = plan_of({"requirements.txt": "torch==2.1.2\nnumpy==2.0.1\n"})
    assert package(plan, "numpy").requirement == "numpy==1.26.4"


def test_a_use_that_the_pins_rule_out_is_edited_and_not_capped(plan_of):
    plan = plan_of({"requirements.txt": "numpy==1.26.4", "old.py": "import numpy as np\nnp.float(1)"})
    assert (plan.packages[0].requirement, [fix.api for fix in plan.required_fixes]) == (
        "numpy==1.26.4",
        ["np.float"],
    )


def test_the_projects_range_holds_the_libraries_that_require_it(plan_of):
    plan = plan_of({"requirements.txt": "pandas\nnumpy<1.25"}, python="3.11")
    assert package(plan, "numpy").requirement == "numpy<1.25"
    assert admits(plan, "pandas", "2.0.3", "3.0.0") == [True, False]


def test_a_pin_newer_than_the_tables_is_left_as_it_is(plan_of):
    assert plan_of({"requirements.txt": "timm==9.1"}).packages[0].requirement == "timm==9.1"


def test_the_date_holds_torch_and_what_breaks_often(plan_of):
    files = {"requirements.txt": "torch>=1.7\ntimm\ntqdm\n"}
    plan = plan_of(files, day="2023-01-15", options={"installer": "uv"})
    assert (plan.torch, package(plan, "tqdm").specifier) == ("1.13.1", "")
    assert admits(plan, "timm", "0.6.12", "0.9.0") == [True, False]
    assert ["--exclude-newer 2023-01-16" in command for command in plan.commands] == [False, True]
    assert "--exclude-newer" not in "".join(plan_of(files, day="2023-01-15").commands)


def test_a_new_python_moves_the_cutoff_but_not_a_brittle_library(plan_of):
    plan = plan_of({"requirements.txt": "timm\n"}, day="2022-01-15", python="3.12")
    assert admits(plan, "timm", "0.4.12", "0.6.5") == [True, False]
    assert plan.steps[0].cutoff > lore().ready["3.12"]


def test_an_old_release_holds_what_it_requires_in_new_code(plan_of):
    plan = plan_of({"requirements.txt": "timm==0.6.13\ntorch==2.8.0\n"}, day="2025-10-01")
    assert admits(plan, "huggingface-hub", "0.16.4", "0.26.0") == [True, False]


def test_a_copy_with_a_new_history_is_dated_by_its_pins(plan_of):
    plan = plan_of({"requirements.txt": "timm==0.4.12\n"}, day="2026-12-01")
    assert (plan.date.basis, plan.date.day.year) == ("pins", 2023)


def test_undated_code_gets_no_bounds(plan_of):
    plan = plan_of({"requirements.txt": "timm>=0.9\n"})
    assert (plan.date, plan.steps[0].cutoff, plan.packages[0].requirement) == (None, None, "timm>=0.9")


@pytest.mark.parametrize(
    ("pin", "code", "expected"),
    [
        ("torch==1.13.1", "import torch", "2.5.1"),
        ("torch==1.13.1", "from torch._six import inf", "1.13.1"),
        ("torch==1.4.0", "from torch._six import inf", "2.5.1"),  # the pin cannot be had anyway
        ("torch==2.7.1", "import torch", "2.7.1"),
        ("torch", "import torch", "2.5.1"),
    ],
)
def test_a_torch_that_works_is_kept(plan_of, pin, code, expected):
    installed = {"torch": "2.5.1", "torch_cuda": "12.4", "torch_backend": "cuda"}
    assert plan_of({"requirements.txt": pin, "train.py": code}, **installed).torch == expected


def test_the_nvcc_at_hand_is_kept(plan_of):
    files = {"requirements.txt": "torch==1.7.0", "ops/a.cu": ""}
    plan = plan_of(files, "RTX 5090", nvcc="13.1")
    assert plan.variant == "cu130"
    assert not any("install CUDA toolkit" in step.text for step in plan.rebuild)
    assert plan_of(files, "RTX 5090", nvcc="12.1").variant == "cu128"  # that one does not know the GPU


def test_a_tied_pin_chooses_torch_or_follows_it(plan_of):
    assert plan_of({"requirements.txt": "xformers==0.0.20"}).torch == "2.0.1"
    plan = plan_of({"requirements.txt": "xformers==0.0.20\ntorch==2.5.1"})
    assert package(plan, "xformers").version.startswith("0.0.2") and "0.0.20" in reasons(plan)["xformers"]


def test_an_extension_of_pyg_comes_from_its_page_in_a_step_of_its_own(plan_of):
    plan = plan_of({"requirements.txt": "torch==2.1.2\ntqdm", "train.py": "import torch_scatter"})
    assert [step.may_fail for step in plan.steps] == [False, True]
    assert "https://data.pyg.org/whl/torch-2.1.0+cu121.html" in plan.commands[-1]
    assert all("torch==2.1.2" in shlex.split(command) for command in plan.commands)


def test_the_mirror_serves_every_step_and_the_repository_cannot_configure_uv(plan_of):
    files = {"requirements.txt": "torch==2.1.2\ntqdm", "uv.toml": 'index-url = "https://example.org"'}
    plan = plan_of(files, options={"installer": "uv", "mirror": "https://pypi.test/simple"})
    assert all(
        "--index-url https://pypi.test/simple" in one and "--no-config" in one for one in plan.commands
    )


def test_the_projects_own_folder_is_installed_apart(plan_of, tmp_path):
    plan = plan_of({"requirements.txt": "-e ./ops", "ops/setup.py": "setup(install_requires=['yacs'])"})
    assert [shlex.split(step.command)[-3:] for step in plan.own_installs] == [
        ["--no-deps", "-e", f"{tmp_path}/ops"]
    ]
    assert "yacs" in plan.commands[-1] and "ops" not in plan.commands[-1]


def test_each_undeclared_requirement_is_about_some_release():
    for name, rows in lore().undeclared.items():
        for releases in rows if shelf.items(name) else ():
            assert any(
                shelf.undeclared(one) for one in shelf.items(name) if shelf.accepts(releases, one.version)
            ), name


@pytest.mark.parametrize(
    ("line", "day", "expected"),
    [
        ("git+https://github.com/huggingface/peft.git", "2023-04-10", "peft==0.3.0"),
        ("peft @ git+https://github.com/huggingface/peft@main", "2023-04-10", "peft==0.3.0"),
        ("git+https://github.com/huggingface/peft.git@e536616", "2023-04-10", None),
        ("git+https://github.com/someone/peft.git", "2023-04-10", None),
        ("git+https://github.com/huggingface/peft.git", None, None),
    ],
)
def test_old_code_gets_the_release_that_followed_the_tip_it_asked_for(plan_of, line, day, expected):
    plan = plan_of({"requirements.txt": f"{line}\n", "train.py": "import peft\n"}, day=day)
    assert plan.packages[0 if expected else -1].requirement == (expected or line)


@pytest.mark.parametrize(
    ("requirement", "day"), [("pyarrow==12.0.0", None), ("datasets\ngradio\nmatplotlib", "2023-04-10")]
)
def test_numpy_is_bounded_in_the_command_beside_what_was_compiled_for_numpy_1(plan_of, requirement, day):
    plan = plan_of({"requirements.txt": f"{requirement}\n"}, gpu="RTX 5090", day=day, python="3.11")
    assert admits(plan, "numpy", "2.0.0") == [False]


def test_an_old_release_that_fails_on_this_python_is_passed_over(plan_of):
    plan = plan_of({"requirements.txt": "datasets\n"}, day="2022-08-01", python="3.11")
    assert package(plan, "datasets").version == "2.7.0"


def test_a_release_that_lacks_what_the_code_uses_is_not_planned_in_silence(plan_of):
    files = {
        "requirements.txt": "transformers==4.2.1\n",
        "train.py": "from transformers.trainer import _model_unwrap\n",
    }
    told = [
        any("_model_unwrap` (train.py:1)" in one for one in plan_of(files, python=p).cautions)
        for p in ("3.8", "3.11")
    ]
    assert told == [False, True]


def test_a_use_that_no_release_has_beside_the_others_is_named(plan_of):
    plan = plan_of({"train.py": "from transformers import AdamW, Qwen3ForCausalLM\n"})
    assert [one for one in plan.cautions if "Qwen3ForCausalLM` (train.py:1) does not work" in one]
