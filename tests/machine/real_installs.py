"""Creates, or reuses, the real installs of torch that the slow tests and the benchmark inspect."""

import shutil
import subprocess
from pathlib import Path

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# The folder's name, its Python, and what pip installs there, step by step.
INSTALLS = {
    "t14": ("3.7", [["torch==1.4.0", "torchvision==0.2.1"]]),
    "t17": ("3.6", [["pip==21.3.1"], ["torch==1.7.0"]]),  # the pip that 3.6 bundles picks wrong versions
    "t24": ("3.11", [["torch==2.4.1", "numpy<2"]]),
    "t213cpu": ("3.11", [["torch==2.13.0+cpu"]]),
    "t214": ("3.11", [["torch==2.14.1", "torchvision==0.29.1"]]),
    "t216": ("3.11", [["torch==2.16.0", "torchvision==0.29.2"]]),
    "trackers": (
        "3.11",
        [
            ["torch==2.13.0+cpu"],
            ["wandb", "mlflow-skinny", "huggingface_hub", "swanlab", "comet_ml", "clearml", "neptune"],
        ],
    ),
}


def find_python(version, environ):
    pyenv = Path(environ.get("PYENV_ROOT") or Path(environ.get("HOME", ""), ".pyenv"))
    return next(pyenv.glob(f"versions/{version}.*/bin/python"), None) or shutil.which(
        f"python{version}", path=environ.get("PATH")
    )


def install(root, name, environ):
    """The environment's folder, or None if its Python is not on this machine."""
    version, steps = INSTALLS[name]
    folder = Path(root, name)
    if any(folder.glob("lib/*/site-packages/torch-*.dist-info/RECORD")):
        return folder
    python = find_python(version, environ)
    if python is None:
        return None
    subprocess.run([python, "-m", "venv", "--clear", folder], check=True, env=environ)
    for step in steps:
        pip = [folder / "bin/python", "-m", "pip", "install", "-q", *step]
        # PyPI has no `+cpu` builds, though the index that pip is set to may.
        if subprocess.run(pip, check="+cpu" not in step[0], env=environ).returncode:
            subprocess.run([*pip, "--extra-index-url", CPU_INDEX], check=True, env=environ)
    return folder
