"""Which packages a repository asks for, and what must never reach an installer's command line."""

import datetime
import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from plan_support import write

from torchmend.evidence.repo.commits import committed
from torchmend.evidence.repo.project import read_project
from torchmend.evidence.repo.requirement_lines import RefusedError, declared_by
from torchmend.evidence.repo.specs import Entry
from torchmend.planning.wishes import wishes_of

CLIP = "git+https://github.com/openai/CLIP.git"
FROZEN = (
    "certifi==2021.5.30\nidna==3.2\nurllib3==1.26.6\npytz==2021.1\njedi==0.18.0\nscipy==1.7.1\ntimm==0.4.12\n"
)
SETUP = """
    from setuptools import setup
    base = ["einops>=0.3"]
    setup(
        name="mine",
        install_requires=base + [line for line in open("other.cfg", encoding="utf-8")],
        extras_require={"train": ["wandb"], "dev": ["black", "scipy==1.7.1"]},
    )
    """
CONDA = """
    dependencies:
      - python=3.8
      - pytorch=1.7.0
      - cudatoolkit=11.0
      - ffmpeg=4.2
      - libgcc-ng
      - numpy=1.19
      - conda-forge::opencv=4.5.3
      - pip:
        - einops==0.3.0
    """
POETRY = """
    [tool.poetry.dependencies]
    python = "^3.8"
    timm = "^0.6.5"
    einops = { version = "0.4.1" }
    wandb = { version = "*", optional = true }
    mine = { git = "https://example.org/a/mine.git", tag = "v1" }
    """


def wishes(root, files, python="3.10", platform="linux-x86_64"):
    return wishes_of(read_project(write(root, files), whole=True).needs, python, platform)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "-r deep/base.txt\n", "deep/base.txt": "-r more.txt\nyacs\n", "deep/more.txt": "-r base.txt\ntqdm"}, {"yacs", "tqdm"}),
        ({"requirements.txt": "-c pins.txt\nscipy\n", "pins.txt": "scipy==1.7.1\npandas==1.3\n"}, {"scipy==1.7.1"}),
        ({"requirements.txt": "yacs; python_version < '3.8'\ntqdm; sys_platform == 'linux'\npywin32; os_name == 'nt'"}, {"tqdm"}),
        ({"requirements.txt": "Ray[tune] >= 1.0, <2 \\\n  --hash=sha256:00 # why\n"}, {"ray[tune]>=1.0,<2"}),
        ({"requirements.txt": "sklearn==0.0\nargparse\npkg-resources==0.0.0\nnvidia-cublas-cu12==12.1.3.1\ntorch"}, {"scikit-learn"}),
        ({"requirements.txt": "-e git://github.com/a/b.git@v1#egg=Thing\n"}, {"thing @ git+https://github.com/a/b.git@v1"}),
        ({"requirements.txt": "tqdm @ file:///tmp/build/tqdm_16/work\nblas @ file:///tmp/blas\n"}, {"tqdm"}),
        ({"requirements.txt": FROZEN, "train.py": "import scipy"}, {"scipy==1.7.1", "timm==0.4.12"}),
        ({"requirements.txt": "tqdm", "requirements-dev.txt": "black", "demo/requirements.txt": "gradio"}, {"tqdm"}),
        ({"requirements.txt": "https://example.org/flash_attn-2.5.8+cu12torch2.1-cp39-cp39-linux_x86_64.whl"}, {"flash-attn==2.5.8"}),
        ({"requirements_gpu.txt": "tqdm"}, {"tqdm"}),
        ({"setup.py": SETUP, "train.py": "import scipy"}, {"einops>=0.3", "scipy==1.7.1"}),
        ({"setup.py": SETUP, "README.md": 'pip install -e ".[train]"\npip install mine'}, {"einops>=0.3", "wandb"}),
        ({"environment.yml": CONDA}, {"numpy==1.19.*", "opencv-python==4.5.3.*", "einops==0.3.0"}),
        ({"pyproject.toml": POETRY}, {"timm>=0.6.5,<0.7", "einops==0.4.1", "mine @ git+https://example.org/a/mine.git@v1"}),
        ({"README.md": "Just pip install the packages yacs and timm==0.4.9 yourself."}, {"yacs", "timm==0.4.9"}),
        ({"train.py": "import cv2, os\ntry:\n    import wandb\nexcept ImportError:\n    pass"}, {"opencv-python"}),
        ({"train.py": "import cv2", "requirements.txt": "opencv-python-headless"}, {"opencv-python-headless"}),
        ({"train.py": "from torch.utils.tensorboard import SummaryWriter"}, {"tensorboard"}),
        ({"train.py": "import clip", "requirements.txt": "clip==1.0"}, {CLIP}),
        ({"train.py": "import clip", "README.md": f"pip install {CLIP}@main"}, {f"{CLIP}@main"}),
        ({"train.py": "import rare_thing", "README.md": "pip install rare-thing==2 other-thing"}, {"rare-thing==2"}),
    ],
)  # fmt: skip
def test_what_is_installed(tmp_path, files, expected):
    assert {one.requirement for one in wishes(tmp_path, files).packages} == expected


def test_a_marker_is_judged_for_the_planned_platform(tmp_path):
    files = {"requirements.txt": "yacs; sys_platform == 'win32' and python_version == '3.7'"}
    assert [one.name for one in wishes(tmp_path, files, "3.7", "windows-x86_64").packages] == ["yacs"]


def test_nothing_is_installed_by_guess(tmp_path):
    files = {
        "train.py": "import torch, rare_thing, helpers\nfrom apex import amp\n",
        "helpers.py": "",
        "export.py": "import tensorflow\nif __name__ == '__main__':\n    pass\n",
        "requirements.txt": "apex==0.1\n",
    }
    found = wishes(tmp_path, files)
    assert found.packages == ()
    assert {one.name: one.kind for one in found.left_out} == {
        "rare_thing": "unknown",
        "apex": "unavailable",
        "tensorflow": "optional",
    }


@pytest.mark.parametrize(
    "line",
    [
        "--index-url https://example.org/simple",
        "-ihttps://example.org/simple",
        "--extra-index-url=https://example.org/simple",
        "-f https://example.org/",
        "tqdm --index-url https://example.org/simple",
        "tqdm --config-settings=example.org",
        "-e --index-url=https://example.org/simple",
        "-r https://example.org/requirements.txt",
        "-r ../example.org.txt",
        "../example.org",
        "example.org.whl",
        "thing===--index-url=example.org",
        "thing @ http://example.org/thing.zip",
        "thing @ https://example.org/${TOKEN}/thing.zip",
        "git+https://me:hunter2secret@example.org/thing.git",
    ],
)
def test_an_option_or_another_index_is_shown_and_not_followed(tmp_path, line):
    write(tmp_path, {"example.org.txt": "yacs"})
    project = read_project(write(tmp_path / "repo", {"requirements.txt": f"{line}\n"}), whole=True)
    assert {one.requirement for one in wishes_of(project.needs, "3.10", "linux-x86_64").packages} <= {"tqdm"}
    assert ["requirements.txt:1" in note and "hunter2" not in note for note in project.needs.notes] == [True]


PIECES = ["a", "-", "--x", "-e ", " ", "\t", "=", "==", "1", ".", "@", " @ ", "git+https://h/a", "#egg=", "[b]", ";", "$", "/", ".zip", "\x1b", "file:", "&", "é"]  # fmt: skip


@settings(derandomize=True, database=None, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.booleans())
def test_whatever_is_accepted_is_one_plain_requirement(text, is_conda):
    try:
        one = declared_by(Entry(1, text, is_conda=is_conda), "requirements.txt")
    except RefusedError as error:
        assert error.args[0]
        return
    if one.name:
        assert Requirement(one.name + one.specifier).name == one.name
    assert one.name or one.folder or one.address
    assert not one.address or (
        one.address.startswith(("https://", "git+https://")) and not {*one.address} & {*" $"}
    )


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_a_late_commit_does_not_date_the_code(tmp_path):
    assert committed(tmp_path) is None
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for day, name in (
        ("2019-03-01", "a.py"),
        ("2019-04-01", "b.py"),
        ("2024-01-01", "c.py"),
        ("2025-01-01", "README.md"),
    ):
        write(tmp_path, {name: ""})
        git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run([*git, "add", name], check=True)
        subprocess.run(
            [*git, "commit", "-qm", name],
            check=True,
            env=os.environ | {"GIT_AUTHOR_DATE": f"{day}T12:00:00Z"},
        )
    assert committed(tmp_path) == datetime.date(2019, 4, 1)


@pytest.mark.parametrize(
    ("option", "is_installed"),
    [
        ("--index-url https://pypi.corp.example/simple", False),
        ("--extra-index-url=https://pypi.org.corp.example/simple", False),
        ("-i https://pypi.tuna.tsinghua.edu.cn/simple", True),
        ("--extra-index-url https://download.pytorch.org/whl/cu118", True),
    ],
)
def test_a_name_that_may_come_from_another_index_is_not_asked_of_pypi(tmp_path, option, is_installed):
    found = wishes(tmp_path, {"requirements.txt": f"{option}\nyacs\ncorp-internal==1.0\n"})
    assert [one.name for one in found.packages] == ["yacs", *["corp-internal"] * is_installed]
    assert [one.name for one in found.left_out] == ["corp-internal"] * (not is_installed)
