"""Old programs fail on today's releases, run once they are fixed, and give what they gave before."""

import json
import os
import subprocess
import warnings
from pathlib import Path

import pytest
from fix_harness import mended
from old_programs import PROGRAMS

import torchmend

_RUN_ALL = """
import json, sys, warnings
warnings.simplefilter("ignore")
def flat(value):
    value = value.tolist() if hasattr(value, "tolist") else value
    return [n for one in value for n in flat(one)] if isinstance(value, (list, tuple)) else [float(value)]
def run(source):
    names = {}
    try:
        exec(source, names)
    except Exception as error:
        return "{}: {}".format(type(error).__name__, error)
    return flat(names["result"])
print(json.dumps({name: run(source) for name, source in json.load(sys.stdin).items()}))
"""


def fixed(folder, program):
    return mended(folder, {"train.py": program.text}, unsafe=program.unsafe).files["train.py"]


@pytest.mark.parametrize("name", [name for name, program in PROGRAMS.items() if not program.needs])
def test_it_fails_before_the_fix_and_runs_after(tmp_path, name):
    pytest.importorskip("torch")
    if name.startswith("numpy"):
        pytest.importorskip("numpy", "2.4")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises((AttributeError, ImportError, IndexError, RuntimeError, TypeError, ValueError)):
            exec(PROGRAMS[name].text, {})
        exec(fixed(tmp_path, PROGRAMS[name]), names := {})
    assert names["result"] is not None
    if name == "byte-mask":
        assert float(names["result"][1]) == pytest.approx(19.2)


def results(install, sources):
    python = Path(os.environ.get("TORCHMEND_INSTALLS", "")) / install / "bin" / "python"
    if not python.exists():
        pytest.skip(f"needs {install} in TORCHMEND_INSTALLS")
    ran = subprocess.run(
        [python, "-c", _RUN_ALL], input=json.dumps(sources), text=True, capture_output=True, check=True
    )
    return json.loads(ran.stdout)


@pytest.mark.installs
def test_the_results_on_the_newest_releases_are_those_of_the_old_ones(tmp_path):
    broken = results("t216", {name: program.text for name, program in PROGRAMS.items()})
    assert [name for name, result in broken.items() if not isinstance(result, str)] == []
    new = results("t216", {name: fixed(tmp_path / name, program) for name, program in PROGRAMS.items()})
    assert {name: result for name, result in new.items() if isinstance(result, str)} == {}
    for install in ("t14", "t17"):
        old = results(install, {name: one.text for name, one in PROGRAMS.items() if one.runs_on == install})
        for name, result in old.items():
            assert new[name] == pytest.approx(result, abs=1e-5), name


_REFUSED_BY_2_16 = [
    ("torch.jit.script(f)", "AttributeError: module 'torch.jit' has no attribute 'script'", "torch.jit._script"),
    ("from torch.jit import script_method", "ImportError: cannot import name 'script_method' from 'torch.jit'", "torch.jit._script"),
    ("torch.jit.trace", "AttributeError: module 'torch.jit' has no attribute 'trace'", "torch.jit._trace"),
    ("torch.jit.load", "AttributeError: module 'torch.jit' has no attribute 'load'", "torch.jit._serialization"),
    ("torch.jit.freeze", "AttributeError: module 'torch.jit' has no attribute 'freeze'", "torch.jit._freeze"),
    ("torch.jit.fork", "AttributeError: module 'torch.jit' has no attribute 'fork'", "torch.jit._async"),
    ("torch.jit.set_fusion_strategy", "AttributeError: module 'torch.jit' has no attribute 'set_fusion_strategy'", "torch.jit._fuser"),
    ("import torch.ao.quantization.quantize_jit", "ModuleNotFoundError: No module named 'torch.ao.quantization.quantize_jit'", "before 2.16"),
    ("torch.jit._script.script(torch.nn.ReLU()).save('m.pt'); torch.load('m.pt', weights_only=False)",
     "RuntimeError: TorchScript archives are no longer supported by torch.load.", "torch.jit._serialization.load"),
]  # fmt: skip


@pytest.mark.parametrize(("message", "cure"), [row[1:] for row in _REFUSED_BY_2_16])
def test_explain_knows_what_torch_2_16_took_away(message, cure):
    first = torchmend.explain(message + "\n").findings[0]
    assert (first.cause, "2.16" in first.message) == ("removed-torch-api", True)
    assert any(cure in step.text for step in first.help)


@pytest.mark.installs
def test_those_are_the_messages_of_torch_2_16(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors = results("t216", {message: f"import torch\n{code}" for code, message, _ in _REFUSED_BY_2_16})
    assert [message for message, error in errors.items() if not error.startswith(message)] == []
