"""Small repositories and machines for the tests of `plan`."""

from pathlib import Path
from textwrap import dedent

from torchmend.evidence.repo.project import read_project
from torchmend.knowledge.cuda.cards import identify
from torchmend.model.facts import Facts
from torchmend.model.plan import Impasse, Plan, PlanOptions
from torchmend.model.span import Span
from torchmend.planning.planner import plan_for

# A detector of 2020: its recipe is in the docs, its kernels use THC, and its loader asks torch._six.
OLD_DETECTOR = {
    "README.md": "# Detector\n\nSee docs/INSTALL.md.\n",
    "requirements.txt": "yacs\nmatplotlib\n",
    "docs/INSTALL.md": """
        ```bash
        conda create --name det python=3.7
        conda install cudatoolkit=10.1  # others work too
        pip install torch==1.4.0
        pip install --no-deps torchvision==0.2.1
        ```
        """,
    "det/csrc/pool.cu": """
        #include <ATen/ATen.h>
        #include <THC/THC.h>
        void pool(at::Tensor x) { THCudaCheck(cudaGetLastError()); }
        """,
    "det/loading.py": """
        import torch

        if torch._six.PY3:
            import importlib
        """,
}


def write(root: Path, files: dict) -> Path:
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else dedent(content).removeprefix("\n").encode()
        )
    return root


def project(root: Path, files: dict):
    return read_project(write(root, files))


def versions(found) -> list[str]:
    """The pins that name a version, as `torch==1.7.0@3`."""
    return [f"{pin}@{pin.location.line}" for pin in found.pins if pin.span != Span()]


def machine(*cards: str, **facts) -> Facts:
    return Facts(gpus=tuple(identify(card) for card in cards), **facts)


def planned(facts, found=None, near=None, **options) -> Plan:
    plan = plan_for(facts, found, PlanOptions(**options), near)
    assert isinstance(plan, Plan), plan
    return plan


def stuck(facts, found=None, **options) -> Impasse:
    impasse = plan_for(facts, found, PlanOptions(**options))
    assert isinstance(impasse, Impasse), impasse
    return impasse
