"""`--create` makes a new environment, or leaves nothing behind."""

import datetime
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from interrupting import in_child, needs_fork
from plan_support import machine, planned, write
from small_index import Index

from torchmend.commands.creating import created
from torchmend.evidence.repo.project import read_project
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.needs import Package, Step
from torchmend.model.plan import PlanOptions, PlanReport
from torchmend.remedies.environment import create

PYTHON = "{}.{}".format(*sys.version_info)


def small_plan(*arguments, steps=()):
    """A real plan whose steps are swapped for some that need no network."""
    installs = (("--no-index", *arguments),) * bool(arguments)
    return replace(planned(machine("T4", python=PYTHON)), installs=installs, steps=steps)


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index")


def with_uv(index):
    return PlanOptions(installer="uv", mirror=index.url)


def step(index, *asked, **more):
    pairs = (one.partition(" ") for one in asked)
    packages = tuple(Package(name=name, specifier=specifier, asked=specifier) for name, _, specifier in pairs)
    return Step(packages=packages, options=("--index-url", index.url), **more)


def build(index, *steps):
    made = create(small_plan(steps=steps), index.root.with_name("env"), with_uv(index))
    return made, {
        name: one for name, one in made.versions.items() if name not in ("pip", "setuptools", "wheel")
    }


@pytest.mark.slow
def test_packages_land_in_the_new_environment_and_nowhere_else(tmp_path, index, monkeypatch, capfd):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "elsewhere"))
    heard, wheel = [], index.wheel("tiny", "1.0")
    made = create(small_plan(str(wheel)), tmp_path / "new env", PlanOptions(), announce=heard.append)
    assert capfd.readouterr().out == ""
    found = subprocess.run(
        [made.python, "-c", "import tiny; print(tiny.__file__)"], capture_output=True, text=True, check=True
    )
    assert found.stdout.startswith(str(tmp_path / "new env"))
    assert (heard[-1][-1], (tmp_path / "elsewhere").exists()) == (str(wheel), False)


def test_what_comes_along_is_of_the_codes_time_and_is_locked(index):
    index.wheel("top", "1.0", requires=["along"])
    index.wheel("along", "1.0")
    index.wheel("along", "2.0", "2024-01-01")
    index.wheel("late", "1.0", "2023-05-01")
    index.wheel("late", "2.0", "2025-05-01")
    made, versions = build(index, step(index, "top", "late", cutoff=datetime.date(2021, 1, 1)))
    assert (versions, made.moved) == ({"top": "1.0", "along": "1.0", "late": "1.0"}, ())
    assert {"top==1.0", "along==1.0"} <= set(Path(made.lock).read_text().splitlines())


def test_a_mirror_without_dates_still_serves(index):
    index.wheel("top", "1.0", day=None)
    assert build(index, step(index, "top", cutoff=datetime.date(2021, 1, 1)))[1] == {"top": "1.0"}


@pytest.mark.parametrize("fault", ["does not build", "has no wheel", "is gone"])
def test_a_pin_that_cannot_be_installed_moves_to_the_next_wheel(index, fault):
    if fault == "does not build":
        index.broken_source("old", "1.0")
    elif fault == "has no wheel":
        index.wheel("old", "1.0", tag="cp27-cp27m-win32")
    index.wheel("old", "1.1", "2022-01-01")
    index.wheel("old", "2.0", "2022-02-01")
    made, versions = build(index, step(index, "old ==1.0", cutoff=datetime.date(2021, 1, 1)))
    assert (versions, [(one.asked, one.version) for one in made.moved]) == (
        {"old": "1.1"},
        [("==1.0", "1.1")],
    )


def test_a_large_source_is_not_compiled_if_a_later_wheel_exists(index):
    index.large_source("big", "1.0")
    index.wheel("big", "1.1", "2022-01-01")
    made, versions = build(index, step(index, "big", cutoff=datetime.date(2021, 1, 1)))
    assert (versions, "takes long" in made.moved[0].reason) == ({"big": "1.1"}, True)


def test_a_conflict_moves_a_pin_and_never_torch(index):
    for version in ("1.0", "2.0"):
        index.wheel("torch", version)
        index.wheel("text", version, requires=[f"torch=={version}"])
    index.wheel("text", "3.0")
    index.wheel("other", "1.0")
    index.wheel("other", "2.0")
    made, versions = build(index, step(index, "text ==1.0", "other ==1.0", held=("torch==2.0",)))
    assert versions == {"torch": "2.0", "text": "2.0", "other": "1.0"}
    assert [one.reason for one in made.moved] == ["`text==1.0` conflicts with torch"]


def test_what_cannot_be_had_is_named_and_the_rest_is_kept(index):
    index.wheel("fine", "1.0")
    index.broken_source("broken", "1.0")
    index.broken_source("apart", "1.0")
    made, versions = build(
        index, step(index, "fine", "absent ==1", "broken"), step(index, "apart", may_fail=True)
    )
    assert (versions, {one.name for one in made.left_out}) == ({"fine": "1.0"}, {"absent", "broken", "apart"})


def test_the_repositorys_own_settings_do_not_steer_uv(tmp_path, index, monkeypatch):
    index.wheel("top", "1.0")
    other = Index(tmp_path / "other")
    other.wheel("top", "9.0")
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.chdir(write(tmp_path, {"pyproject.toml": f'[tool.uv]\nextra-index-url = ["{other.url}"]\n'}))
    assert build(index, step(index, "top"))[1] == {"top": "1.0"}


@pytest.mark.slow
def test_an_import_that_does_not_load_is_a_failure(tmp_path, index):
    index.wheel("fine", "1.0", code="thing = 1")
    index.wheel("fatal", "1.0", code="import os; os._exit(3)")
    files = {
        "train.py": "import fatal\nfrom fine import thing, gone\nimport own\n",
        "own.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
        "plot.py": "import absent\nif __name__ == '__main__':\n    pass\n",
    }
    needs = read_project(write(tmp_path / "repo", files), whole=True).needs
    plan, empty = (
        small_plan(steps=(step(index, "fine", "fatal"),)),
        PlanReport(facts=Facts(), findings=(), plan=None),
    )
    where = {"base": sys.executable, "gpus": ["T4"], "driver": "580", "announce": None}
    report = created(empty, plan, needs, tmp_path / "env", with_uv(index), **where)
    failed = {one.use.name: one.use.is_certain for one in report.failed_imports}
    assert failed == {"fatal": True, "fine.gone": True, "absent": False}
    assert replace(report, findings=()).failed
    assert not (tmp_path / "ran").exists()
    assert "from fine import gone" in (tmp_path / "env/import-error-2.log").read_text()


def test_a_failed_install_leaves_no_folder(tmp_path, index):
    with pytest.raises(InputError, match=r"`uv pip install .* failed with status"):
        create(small_plan("absent"), tmp_path / "env", with_uv(index))
    assert not (tmp_path / "env").exists()


@needs_fork
def test_an_install_that_is_terminated_leaves_no_folder(tmp_path, index):
    def terminate(words):
        if "absent" in words:
            os.kill(os.getpid(), signal.SIGTERM)

    status = in_child(lambda: create(small_plan("absent"), tmp_path / "env", with_uv(index), None, terminate))
    assert (status, (tmp_path / "env").exists()) == (-signal.SIGTERM, False)


def test_an_existing_folder_is_never_touched(tmp_path):
    write(tmp_path, {"env/keep": "mine"})
    with pytest.raises(InputError, match="exists already"):
        create(small_plan("absent"), tmp_path / "env", PlanOptions())
    assert [path.read_text() for path in (tmp_path / "env").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("installer", "python", "message"), [("pip", "3.5", "needs Python 3.5"), ("conda", PYTHON, "pip or uv")]
)
def test_a_missing_tool_is_named_before_anything_is_made(tmp_path, monkeypatch, installer, python, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        create(replace(small_plan(), python=python), tmp_path / "env", PlanOptions(installer=installer))
    assert not (tmp_path / "env").exists()
