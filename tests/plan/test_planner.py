"""Which build a plan picks, what goes with it, and what it says when nothing fits."""

import pytest
from plan_support import OLD_DETECTOR, machine, planned, project, stuck

MMCV_USER = {
    "README.md": "conda install pytorch=1.6.0 cudatoolkit=10.1 -c pytorch\n",
    "seg/__init__.py": "import mmcv\nassert v('1.3.13') <= v(mmcv.__version__) <= v('1.4.0')\n",
    "seg/head.py": "from mmcv.ops import point_sample\nfrom mmcv.runner import BaseModule\n",
}


def build_of(plan):
    return f"{plan.torch}+{plan.variant}"


def reason(plan, name):
    return next(choice.reason for choice in plan.choices if choice.name == name)


def test_an_old_detector_on_ampere_gets_the_nearest_cuda_11(tmp_path):
    plan = planned(machine("RTX A4000", driver="470.86", python="3.7.9"), project(tmp_path, OLD_DETECTOR))
    assert (build_of(plan), plan.torchvision, plan.python) == ("1.8.1+cu111", "0.9.1", "3.7")
    assert (plan.toolkit, plan.arch_list) == ("11.1", "8.6")
    assert [(fix.api, str(fix.locations[0])) for fix in plan.required_fixes] == [
        ("torch._six.PY3", "det/loading.py:3")
    ]
    assert "docs/INSTALL.md:4" in reason(plan, "torch")
    assert "no build of 1.4 suits RTX A4000" in reason(plan, "torch")


def test_the_authors_own_set_up_is_kept_where_it_works(tmp_path):
    plan = planned(machine("T4"), project(tmp_path, OLD_DETECTOR))
    assert (build_of(plan), plan.python, plan.required_fixes) == ("1.4.0+cu101", "3.7", ())


def test_the_user_can_name_the_release(tmp_path):
    plan = planned(
        machine("RTX A4000", driver="470.86", nvcc="11.1"), project(tmp_path, OLD_DETECTOR), torch="1.10"
    )
    assert build_of(plan) == "1.10.2+cu111"
    assert not [step for step in plan.rebuild if "install CUDA toolkit" in step.text]


@pytest.mark.parametrize(
    ("cards", "facts", "expected"),
    [
        (["GTX 1080 Ti"], {"driver": "580.65.06"}, "2.14.1+cu126"),
        (["V100"], {"driver": "580"}, "2.14.1+cu126"),
        (["RTX 4090"], {"driver": "580"}, "2.16.0+cu132"),
        (["RTX 4090"], {"driver_cuda": "12.4"}, "2.14.1+cu126"),
        (["RTX 5090"], {"driver": "570.133"}, "2.11.0+cu128"),
        (["RTX 5090", "V100"], {"driver": "580"}, "2.10.0+cu128"),
        (["K80"], {}, "2.3.1+cu118"),
        (["K40c"], {}, "1.3.0+cu101"),
        (["RTX 3090"], {"python": "3.6"}, "1.10.2+cu113"),
        (["RTX 3090"], {"glibc": "2.17"}, "2.6.0+cu124"),
    ],
)
def test_without_a_repository_the_newest_that_suits_wins(cards, facts, expected):
    assert build_of(planned(machine(*cards, **facts))) == expected


@pytest.mark.parametrize(
    ("card", "installed", "expected"),
    [
        ("RTX A4000", "1.4.0", "1.8.1+cu111"),
        ("RTX 5090", "2.5.1", "2.7.1+cu128"),
        ("V100", "2.14.1", "2.14.1+cu126"),
    ],
)
def test_near_an_installed_release_the_smallest_step_wins(card, installed, expected):
    assert build_of(planned(machine(card, torch=installed), near=installed)) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "torch==1.9.0\n", "README.md": "pip install torch==1.6.0\n"}, "1.9.0"),
        ({"requirements.txt": "torch>=1.1\n", "README.md": "We used PyTorch 1.6.\n"}, "1.6.0"),
        ({"requirements.txt": "torch>=2.0\n", "README.md": "We used PyTorch 1.6.\n"}, "2.0.1"),
        ({"requirements.txt": "torch>=1.7,<1.12\n"}, "1.11.0"),
        ({"requirements.txt": "torch>=1.7,!=1.7.1\n"}, "1.7.0"),
        ({"requirements.txt": "torch\ntorchvision==0.8.2\n"}, "1.7.1"),
        ({"requirements.txt": "torch>=1.1\n", "a.py": "import torch\ntorch.inference_mode()\n"}, "1.9.1"),
        (
            {"requirements.txt": "torch==1.12.1\n", "a.py": "import torch\nif fast: torch.compile(f)\n"},
            "1.12.1",
        ),
        ({"a.cu": "#include <THC/THC.h>\n", "a.py": "import torch\nif fast: torch.compile(f)\n"}, "1.10.2"),
        ({"a.py": "from torch._six import container_abcs\n"}, "1.8.1"),
        ({"a.py": "import torch\n"}, "2.14.1"),
    ],
)
def test_what_a_repository_was_written_for(tmp_path, files, expected):
    assert planned(machine("V100"), project(tmp_path, files)).torch == expected


def test_code_that_the_authors_own_pin_rules_out_is_taken_as_unused(tmp_path):
    plan = planned(
        machine("A100"),
        project(tmp_path, {"requirements.txt": "torch==2.0.1\n", "old/a.cu": "#include <THC/THC.h>\n"}),
    )
    assert plan.torch == "2.0.1"
    assert "old/a.cu:1" in plan.cautions[0]


def test_a_pin_that_would_undo_the_plan_is_pointed_out(tmp_path):
    plan = planned(machine("RTX 3090"), project(tmp_path, {"requirements.txt": "six\ntorch==1.4.0\n"}))
    assert plan.cautions == (
        "remove `torch==1.4.0` from requirements.txt:2 before you install from that file, or it will undo this plan",
    )


def test_a_python_that_pushes_the_plan_away_is_pointed_out(tmp_path):
    plan = planned(
        machine("T4", python="3.12"), project(tmp_path, {"README.md": "PyTorch 1.7.1, Python 3.8\n"})
    )
    assert plan.torch == "2.2.2"
    assert "--python-version 3.8" in plan.cautions[-1]


def test_a_build_with_a_known_gap_is_the_last_resort(tmp_path):
    plan = planned(machine("RTX 4090"), project(tmp_path / "thc", OLD_DETECTOR), torch="1.10")
    assert (plan.arch_list, "compiled at run time" in plan.cautions[0]) == ("8.6", True)
    free = planned(machine("RTX 4090"), project(tmp_path / "free", {"README.md": "PyTorch 1.10\n"}))
    assert (build_of(free), free.arch_list, free.cautions) == ("2.0.1+cu118", "8.9", ())


def test_ptx_alone_does_not_carry_an_old_build_to_a_newer_card(tmp_path):
    assert (
        planned(machine("RTX 2080 Ti"), project(tmp_path, {"README.md": "PyTorch 0.4.1\n"})).variant
        == "cu100"
    )


def test_a_python_without_a_torchvision_wheel_is_avoided():
    assert planned(machine("T4", python="3.11"), near="1.13.1").torch == "2.0.1"


@pytest.mark.parametrize(
    ("torch", "system", "expected"),
    [
        ("1.2", "linux", ("numpy<2", "pillow<9,!=7.0.0")),
        ("1.10", "linux", ("numpy<2", "setuptools<59.6")),
        ("2.1", "linux", ("numpy<2", "setuptools<70")),
        ("2.3", "linux", ()),
        ("2.3", "windows", ("numpy<2",)),
    ],
)
def test_caps_that_torch_itself_needs(torch, system, expected):
    assert planned(machine("V100", system=system), torch=torch).caps == expected


def test_a_cap_stands_in_for_an_edit_while_python_allows_it(tmp_path):
    found = project(tmp_path, {"a.py": "import numpy as np\nnp.float\nnp.bool\n"})
    capped, edited = (planned(machine("T4", python=python), found) for python in ("3.11", "3.12"))
    assert (capped.caps, capped.required_fixes) == (("numpy<1.24",), ())
    assert (edited.caps, [fix.api for fix in edited.required_fixes]) == ((), ["np.float"])
    assert planned(machine("T4"), found).python == "3.11"
    on_numpy_1 = planned(machine("T4", python="3.12"), found, torch="2.2")
    assert [fix.api for fix in on_numpy_1.required_fixes] == ["np.float", "np.bool, np.long"]


def test_mmcv_comes_prebuilt_within_the_asserted_range(tmp_path):
    plan = planned(machine("RTX 3090"), project(tmp_path, MMCV_USER))
    assert (build_of(plan), plan.mmcv) == ("1.7.1+cu110", "mmcv-full==1.4.0")
    assert "https://download.openmmlab.com/mmcv/dist/cu110/torch1.7/index.html" in plan.commands[-1]
    assert "yapf<0.40.2" in plan.commands[-1]


def test_mmcv_is_compiled_only_when_no_prebuilt_one_suits(tmp_path):
    plan = planned(machine("H100"), project(tmp_path, MMCV_USER))
    assert plan.commands[-2] == "export TORCH_CUDA_ARCH_LIST=9.0"
    assert "--no-build-isolation" in plan.commands[-1]
    assert "has to be compiled" in plan.cautions[-1]


@pytest.mark.parametrize(
    ("requirement", "source", "expected"),
    [
        ("mmcv==0.2.16", "import mmcv", "mmcv==0.2.16"),
        ("", "from mmcv import Config", "mmcv==1.7.1"),
        ("mmcv>=2.0.0rc4,<2.2", "import mmcv", "mmcv==2.1.0"),
        ("mmcv-full==1.6.0", "import mmdet", "mmcv-full==1.6.0"),
        ("mmcv-full==1.6.0", "import torch", None),
    ],
)
def test_which_mmcv(tmp_path, requirement, source, expected):
    assert (
        planned(machine("T4"), project(tmp_path, {"requirements.txt": requirement, "a.py": source})).mmcv
        == expected
    )


@pytest.mark.parametrize(
    ("facts", "kinds", "way_out"),
    [
        (machine("RTX 5090", driver="535.183"), ["card", "driver"], "upgrade the driver to 570 or later"),
        (machine("RTX 5090", python="3.7"), ["card", "python"], "use Python 3.14"),
        (
            machine("RTX 5090", python="3.7", driver="535"),
            ["card", "driver"],
            "use Python 3.13 and upgrade the driver to 570 or later",
        ),
        (machine("K80", python="3.11", driver="418.67"), ["driver", "python"], "use Python 3.8"),
        (
            machine("K80", driver="535"),
            ["card", "driver"],
            "go back to driver branch 470, the last for this GPU",
        ),
        (
            machine("K80", "RTX 4090"),
            ["card", "card"],
            "give the Tesla K80 (sm_37) an environment of its own",
        ),
        (
            machine("RTX 5090", glibc="2.17"),
            ["card", "platform"],
            "use a container or a system with glibc 2.28 or later",
        ),
    ],
)
def test_a_dead_end_names_what_collides_and_the_smallest_way_out(facts, kinds, way_out):
    impasse = stuck(facts)
    assert [collision.kind for collision in impasse.collisions] == kinds
    assert impasse.ways_out[0].text == way_out


def test_a_driver_upgrade_stops_at_the_cards_last_branch():
    ways = stuck(machine("K80", python="3.11", driver="418.67")).ways_out
    assert "450.80.02 or later, but not past branch 470" in ways[1].text


def test_only_porting_takes_thc_to_hopper(tmp_path):
    impasse = stuck(machine("H100", driver="570"), project(tmp_path, OLD_DETECTOR))
    assert [collision.label for collision in impasse.collisions] == ["H100 (sm_90)", "`THC/THC.h`"]
    assert [(way.text, way.torch) for way in impasse.ways_out] == [
        ("port the code that uses `THC/THC.h` (det/csrc/pool.cu:2)", "2.0.1")
    ]


@pytest.mark.parametrize("facts", [machine("GTX 760"), machine(system="macos", machine="aarch64")])
def test_some_dead_ends_have_no_way_out(facts):
    impasse = stuck(facts)
    assert (len(impasse.collisions), impasse.ways_out) == (1, ())
