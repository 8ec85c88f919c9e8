"""The lines that a plan prints install what it says, with each installer and from a mirror."""

import shlex

import pytest
from plan_support import machine, planned

from torchmend.model.errors import InputError
from torchmend.planning.commands import check_mirror

WHEELS = "https://download.pytorch.org/whl"
PIP = "python -m pip install"


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
    [
        (machine("RTX 4090"), {}, [f"{PIP} torch==2.16.0 torchvision==0.29.2"]),
        (
            machine("V100"),
            {},
            [f"{PIP} torch==2.14.1+cu126 torchvision==0.29.1+cu126 --index-url {WHEELS}/cu126"],
        ),
        (
            machine("RTX 3090", packages={"torchaudio": "0.4.0"}),
            {"torch": "1.7"},
            [
                f'{PIP} torch==1.7.1+cu110 torchvision==0.8.2+cu110 torchaudio==0.7.2 "numpy<2" --find-links {WHEELS}/torch_stable.html'
            ],
        ),
        (
            machine("T4"),
            {"torch": "1.1"},
            [
                f"{PIP} torch==1.1.0 torchvision==0.3.0 --no-deps --no-index --find-links {WHEELS}/cu100/torch_stable.html",
                f'{PIP} torch==1.1.0 torchvision==0.3.0 "numpy<2" "pillow<9,!=7.0.0"',
            ],
        ),
        (
            machine("V100"),
            {"mirror": "https://pypi.test/simple", "torch_mirror": "https://wheels.test/torch/"},
            [
                f"{PIP} torch==2.14.1+cu126 torchvision==0.29.1+cu126 --extra-index-url https://wheels.test/torch/cu126 --index-url https://pypi.test/simple"
            ],
        ),
        (
            machine("T4"),
            {"mirror": "http://pypi.test:81/simple"},
            [
                f"{PIP} torch==2.16.0 torchvision==0.29.2 --index-url http://pypi.test:81/simple --trusted-host pypi.test:81"
            ],
        ),
        (
            machine("H100", python="3.10"),
            {"torch": "2.0", "installer": "uv", "interpreter": None},
            [
                "uv venv --python 3.10 torch-2.0.1-cu118",
                'uv pip install --python torch-2.0.1-cu118/bin/python torch==2.0.1+cu118 torchvision==0.15.2+cu118 "numpy<2" "setuptools<70"'
                f" --extra-index-url {WHEELS}/cu118 --index-strategy unsafe-best-match",
            ],
        ),
        (
            machine("RTX 3090", python="3.8"),
            {"torch": "1.12", "installer": "conda"},
            [
                "conda create -y -n torch-1.12.1-cu116 python=3.8",
                "conda activate torch-1.12.1-cu116",
                'conda install -y pytorch==1.12.1 cudatoolkit=11.6 torchvision==0.13.1 "numpy<2" "setuptools<70" "mkl<2024.1" -c pytorch -c conda-forge',
            ],
        ),
        (
            machine("RTX 5090", python="3.12"),
            {"installer": "conda"},
            [
                "conda create -y -n torch-2.16.0-cu132 python=3.12",
                "conda activate torch-2.16.0-cu132",
                f"{PIP} torch==2.16.0 torchvision==0.29.2",
            ],
        ),
    ],
)
def test_commands(facts, options, expected):
    assert list(planned(facts, **options).commands) == expected


def test_python_2_has_no_venv_module():
    plan = planned(machine("V100", python="2.7"), interpreter=None)
    assert plan.commands[0].startswith("python2.7 -m virtualenv ")


def test_windows_never_takes_the_cpu_wheel_from_pypi():
    plan = planned(machine("RTX 4090", python="3.12", driver="581", system="windows"), interpreter=None)
    assert plan.commands[0].startswith("py -3.12 -m venv ")
    assert plan.commands[-1].startswith(
        ".\\torch-2.16.0-cu132\\Scripts\\python.exe -m pip install torch==2.16.0+cu132"
    )


@pytest.mark.parametrize(("torch", "word"), [("2.5.1", "torch==2.5.1+cu124"), ("1.7.1", "--force-reinstall")])
def test_an_installed_cpu_build_of_the_same_release_is_really_replaced(torch, word):
    assert word in planned(machine("T4", torch=torch, torch_backend="cpu"), near=torch).installs[0]


def test_the_users_text_stays_one_word():
    interpreter, mirror = "/my envs/$(id)/python", "https://pypi.test/a;b&c"
    words = shlex.split(planned(machine("T4"), interpreter=interpreter, mirror=mirror).commands[0])
    assert (words[0], words[-1]) == (interpreter, mirror)


@pytest.mark.parametrize(
    "address",
    [
        "tsinghua",
        "--pre",
        "https://",
        "https://a.test/x y",
        "https://me:secret@a.test/simple",
        "me:secret@a.test",
    ],
)
def test_a_bad_mirror_is_refused_without_echoing_a_password(address):
    with pytest.raises(InputError, match="--mirror") as caught:
        check_mirror("--mirror", address)
    assert "secret" not in caught.value.message
