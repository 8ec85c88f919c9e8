"""`--create` makes a new environment, or leaves nothing behind."""

import signal
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
from interrupting import in_child, needs_fork
from plan_support import machine, planned, write

from torchmend.model.errors import InputError
from torchmend.model.plan import PlanOptions
from torchmend.remedies.environment import create

PYTHON = "{}.{}".format(*sys.version_info)


def small_plan(*arguments):
    """A real plan whose install step is swapped for one that needs no network."""
    return replace(planned(machine("T4", python=PYTHON)), installs=(("--no-index", *arguments),))


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return path


@pytest.mark.slow
def test_packages_land_in_the_new_environment_and_nowhere_else(tmp_path, wheel, monkeypatch, capfd):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "elsewhere"))
    heard = []
    python = create(small_plan(str(wheel)), tmp_path / "new env", PlanOptions(), announce=heard.append)
    assert capfd.readouterr().out == ""
    found = subprocess.run(
        [python, "-c", "import tiny; print(tiny.__file__)"], capture_output=True, text=True, check=True
    )
    assert found.stdout.startswith(str(tmp_path / "new env"))
    assert (heard[-1][-1], (tmp_path / "elsewhere").exists()) == (str(wheel), False)


@pytest.mark.skipif(sys.platform == "win32", reason="the failing installer is a shell script")
def test_a_failed_install_leaves_no_folder(tmp_path, monkeypatch):
    write(tmp_path, {"bin/uv": '#!/bin/sh\n[ "$1" = venv ] || exit 3\n'})
    (tmp_path / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(InputError, match=r"`uv pip install .* failed with status 3"):
        create(small_plan("absent"), tmp_path / "env", PlanOptions(installer="uv"))
    assert not (tmp_path / "env").exists()


@needs_fork
def test_an_install_that_is_terminated_leaves_no_folder(tmp_path, monkeypatch):
    write(tmp_path, {"bin/uv": "#!/bin/sh\nkill -TERM $PPID\n"})
    (tmp_path / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    status = in_child(lambda: create(small_plan("absent"), tmp_path / "env", PlanOptions(installer="uv")))
    assert (status, (tmp_path / "env").exists()) == (-signal.SIGTERM, False)


def test_an_existing_folder_is_never_touched(tmp_path):
    write(tmp_path, {"env/keep": "mine"})
    with pytest.raises(InputError, match="exists already"):
        create(small_plan("absent"), tmp_path / "env", PlanOptions())
    assert [path.read_text() for path in (tmp_path / "env").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("installer", "python", "message"),
    [("pip", "3.5", "needs Python 3.5"), ("uv", PYTHON, "uv is not on PATH"), ("conda", PYTHON, "pip or uv")],
)
def test_a_missing_tool_is_named_before_anything_is_made(tmp_path, monkeypatch, installer, python, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        create(replace(small_plan(), python=python), tmp_path / "env", PlanOptions(installer=installer))
    assert not (tmp_path / "env").exists()
