"""Pins are read from every place where research code keeps them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from plan_support import project, versions

from torchmend.evidence.repo import manifests
from torchmend.evidence.repo.dockerfile import script_specs
from torchmend.evidence.repo.prose import document_specs
from torchmend.evidence.repo.specs import span_of
from torchmend.model.plan import Standing

CASES = [
    ("requirements.txt", "numpy\ntorch==1.7.1+cu110  # ours\n# torch==1.2\n", "torch==1.7.1@2 cuda==11.0.*@2"),
    ("requirements.txt", "Torch >= 1.7, < 1.9\ntorchvision~=0.8.1\n", "torch>=1.7,<1.9@1 torchvision>=0.8.1,<0.9@2"),
    ("requirements.txt", "torch==1.9.0 \\\n  --hash=sha256:00\n", "torch==1.9.0@1"),
    ("requirements.txt", "--extra-index-url https://download.pytorch.org/whl/cu113\ntorch\n", "cuda==11.3.*@1"),
    ("requirements.txt", "torchmetrics==0.6\npytorch-lightning==1.4\ntorch_scatter==2.0\npython-dateutil==2.8\n", ""),
    ("requirements.txt", "torch @ https://x.test/torch-1.8.1%2Bcu111-cp38-cp38-linux_x86_64.whl\n", "torch==1.8.1@1 cuda==11.1.*@1 python==3.8.*@1"),
    ("requirements.txt", "pytorch=1.5.1=py3.7_cuda10.2.89_cudnn7.6.5_0\n", "torch==1.5.1@1 cuda==10.2.*@1"),
    ("requirements.txt", "Package  Version\n-------  -------\ntorch    1.10.2\n", "torch==1.10.2@3"),
    ("requirements/runtime.txt", "mmcv_full>=1.3.1,<=1.4.0\n", "mmcv-full>=1.3.1,<1.4.1@1"),
    ("conda_list.txt", "# Name Version Build\npytorch  1.6.0  py3.8_cuda10.1.243_0  pytorch\n", "torch==1.6.0@2 cuda==10.1.*@2"),
    ("spec-file.txt", "@EXPLICIT\nhttps://x.test/linux-64/python-3.6.5-h0_2.tar.bz2\nhttps://x.test/linux-64/pytorch-0.4.1-py36_cuda9.0.176_1.tar.bz2\n", "python==3.6.5@2 torch==0.4.1@3 cuda==9.0.*@3"),
    ("environment.yml", "dependencies:\n  - python=3.10\n  - pytorch::pytorch=1.12\n  - pytorch-cuda 11.7\n  - pip:\n    - torchvision==0.13.1\n", "python==3.10.*@2 torch==1.12.*@3 cuda==11.7.*@4 torchvision==0.13.1@6"),
    ("env.yaml", "dependencies: ['pytorch >=1.8, <1.10']\n", "torch>=1.8,<1.10@1"),
    ("config.yaml", "model:\n  torch: 1.4\n", ""),
    ("pyproject.toml", '[project]\nrequires-python = ">=3.8"\ndependencies = [\n  "torch==2.1.2",\n]\n', "python>=3.8@2 torch==2.1.2@4"),
    ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.8"\ntorch = { version = "1.13.1", source = "a" }\n', "python>=3.8,<4.0@2 torch==1.13.1@3"),
    ("Pipfile", '[packages]\ntorch = "==1.6.0"\nnumpy = "*"\n[requires]\npython_version = "3.7"\n', "python==3.7.*@5 torch==1.6.0@2"),
    ("setup.cfg", "[options]\npython_requires = >=3.7\ninstall_requires =\n  numpy\n  torch>=1.8\n", "python>=3.7@2 torch>=1.8@5"),
    ("setup.py", "NEEDS = ['torch>=1.9']\nOLD = ['torch==0.4.1']\nsetup(install_requires=NEEDS + ['six'],\n python_requires='>=3.6')\n", "torch>=1.9@1 python>=3.6@4"),
    (".python-version", "3.9.18\n", "python==3.9.*@1"),
    ("Dockerfile", 'ARG PT="1.6.0"\nARG CU=10.1\nFROM pytorch/pytorch:${PT}-cuda$CU-cudnn7-devel\n', "torch==1.6.0@3 cuda==10.1.*@3"),
    ("docker/gpu.Dockerfile", "FROM nvidia/cuda:11.3.1-devel\nENV V 1.10.2\nRUN pip3 install \\\n  # the one we tested\n  torch==$V && rm -r /tmp/x\n", "cuda==11.3.*@1 torch==1.10.2@3"),
    ("install.sh", "V=1.8.1\npython -m pip install -q \"torch==${V}\" \n# pip install torch==1.2.0\n", "torch==1.8.1@2"),
    ("README.md", "```\nconda create -n torch1.2 python=3.8\nconda install pytorch==1.7.0 cudatoolkit=11.0 -c pytorch\n```\n", "python==3.8.*@2 torch==1.7.0@3 cuda==11.0.*@3"),
    ("README.md", "Run `pip install torch == 1.9.0` first.\n", "torch==1.9.0@1"),
    ("README.md", "uv venv --python 3.11\nuv pip install 'torch>=2.4'\n", "python==3.11.*@1 torch>=2.4@2"),
    ("README.md", "Tested with Python 3.6.12, **PyTorch** v1.7.0, OpenCV-Python 3.4.2 and CUDA 11.0.\n", "python==3.6.12@1 torch==1.7.0@1 cuda==11.0.*@1"),
    ("README.md", "- [PyTorch](https://pytorch.org) 1.3+\n- pytorch (1.2.0)\n- PyTorch 1.1~1.10\n", "torch>=1.3@1 torch==1.2.0@2 torch>=1.1,<1.11@3"),
    ("README.md", "环境:pytorch版本为1.8.1,python 3.7及以上\n", "torch==1.8.1@1 python>=3.7@1"),
    ("README.md", "It does not work with PyTorch 1.5.\n<!-- pip install torch==1.1.0 -->\nPyTorch Lightning 1.4, PyTorch3D 0.6, PyTorch 76.1\n", ""),
    ("CHANGELOG.md", "Support PyTorch 1.5\n", ""),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "expected"), CASES)
def test_pins_come_with_their_lines(tmp_path, name, text, expected):
    found = project(tmp_path, {name: text.encode()})
    assert versions(found) == expected.split()
    assert not [note for note in found.notes if "malformed" in note]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "gbk"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(tmp_path, encoding, ending):
    """PowerShell's `pip freeze >` writes UTF-16, and Notepad on a Chinese system writes GBK."""
    text = f"torch==1.7.1{ending}# 依赖{ending}torchvision==0.8.2{ending}"
    assert versions(project(tmp_path, {"requirements.txt": text.encode(encoding)})) == [
        "torch==1.7.1@1",
        "torchvision==0.8.2@3",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("environment.yml", "dependencies:\n\t- pytorch=1.7.0\n"),
        ("pyproject.toml", '[project\n  "torch==1.7.0",\n'),
        ("setup.cfg", "install_requires =\n  torch==1.7.0\n"),
    ],
)
def test_a_malformed_manifest_is_named_and_still_read(tmp_path, name, text):
    found = project(tmp_path, {name: text.encode()})
    assert versions(found) == ["torch==1.7.0@2"]
    assert found.notes[0].startswith(f"`{name}` is malformed")


def test_nothing_is_executed(tmp_path):
    mark = tmp_path / "ran"
    found = project(
        tmp_path,
        {
            "setup.py": f"open({str(mark)!r}, 'w')\nsetup(install_requires=['torch>=1.9'])\n",
            "environment.yml": f"x: !!python/object/apply:os.mkdir [{str(mark)!r}]\ndependencies:\n- python=3.8\n",
        },
    )
    assert sorted(versions(found)) == ["python==3.8.*@3", "torch>=1.9@2"]
    assert not mark.exists()


def test_a_pin_counts_by_where_it_stands(tmp_path):
    pip = "pip install torch==1.7.0\n"
    files = {
        "requirements.txt": ("torch==1.7.0\n", Standing.DECLARED),
        "README.md": (pip, Standing.README),
        "docs/install.md": (pip, Standing.GUIDE),
        "code/requirements.txt": ("torch==1.7.0\n", Standing.GUIDE),
        "Dockerfile": ("RUN " + pip, Standing.CONTAINER),
        "INSTALL.md": ("We use PyTorch 1.7.0\n", Standing.PROSE),
        "requirements/docs.txt": ("torch==1.7.0\n", Standing.PROSE),
        "README_UPSTREAM.md": ("We use PyTorch 1.7.0\n", Standing.ASIDE),
        "third_party/lib/requirements.txt": ("torch==1.7.0\n", Standing.ASIDE),
    }
    found = project(tmp_path, {name: text for name, (text, _) in files.items()})
    assert {pin.location.path: pin.standing for pin in found.pins} == {n: s for n, (_, s) in files.items()}


RELEASES = st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 2)).map(
    lambda n: ".".join(map(str, n))
)


@settings(derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["==", "!=", "<", "<=", ">", ">=", "~="]), RELEASES), max_size=3),
    RELEASES,
)
def test_spans_agree_with_packaging(clauses, release):
    text = ",".join(operator + version for operator, version in clauses)
    assert (release in span_of(text)) == (release in SpecifierSet(text))


PIECES = ["torch", "pytorch", "python", "pip install ", "conda install ", "==", "=", ">", "1.7", ".", "9" * 30, "+cu", "\n", " ", "\\", '"', "'", "[", "]", "(", "- ", ":", "dependencies:", "FROM ", "ENV ", "$", "@", ";", "|", "^", "*", "٣", "install_requires=", "[options]"]  # fmt: skip


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_text_crashes_a_reader(text):
    for read in (manifests.requirements, manifests.setup_py, script_specs, document_specs):
        assert all(found[0] >= 1 for found in read(text))
    for read in (manifests.toml, manifests.setup_cfg, manifests.conda_environment):
        try:
            assert all(entry.line >= 1 for entry in read(text))
        except manifests.MalformedError as error:
            assert "\n" not in str(error)
