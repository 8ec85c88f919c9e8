"""What every fix must do. `mended` checks it, so each test of a fixer inherits the checks."""

import ast
import json
import re
import shutil
import subprocess
import warnings
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple
from unittest import mock

import yaml

from torchmend.commands.diagnosing import report_on
from torchmend.commands.fix import fix
from torchmend.commands.given import given_facts
from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.repo import native_source
from torchmend.model.edits import FixReport
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.observations import Observations
from torchmend.remedies.rewrite import Layout

NEWEST = {"numpy": "2.4.6", "pillow": "13.0.0", "torchvision": "0.29.2", "setuptools": "84.2.1"}


class Outcome(NamedTuple):
    report: FixReport
    files: dict  # the text of each file afterwards
    found: tuple  # the findings beforehand


def target(gpus=(), torch="2.16.0", python="3.12", nvcc=None, **packages) -> Facts:
    """A machine, without probing one."""
    facts = given_facts(gpus=gpus, torch=torch, python_version=python)
    packages = {name: version for name, version in {**NEWEST, **packages}.items() if version}
    said = [f"packages.{name}" for name in packages] + (["nvcc"] if nvcc else [])
    origins = {**facts.origins, **dict.fromkeys(said, Origin("probed", Trust.PRINTED))}
    return Facts(**{**vars(facts), "packages": packages, "nvcc": nvcc, "origins": origins})


def write(root: Path, files: dict) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else dedent(content).removeprefix("\n").encode()
        (root / name).write_bytes(data)
    return root


def contents(root: Path) -> dict:
    paths = (path for path in root.rglob("*") if path.is_file() and ".torchmend" not in path.parts)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def findings(root: Path, facts: Facts) -> tuple:
    return report_on(
        Observations(given=facts, source=lambda: read_repository(open_repository(root)))
    ).findings


def fix_for(root: Path, facts: Facts, **options) -> FixReport:
    with mock.patch("torchmend.commands.fix.target_facts", return_value=facts):
        return fix(root, **options)


def assert_parses(name: str, text: str) -> None:
    """C++ has no parser here; its brackets and #if blocks must balance. The live tests compile it."""
    suffix = Path(name).suffix
    if suffix == ".py":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(ast.parse(text), name, "exec", dont_inherit=True)
    elif suffix == ".json":
        json.loads(text)
    elif suffix in (".yaml", ".yml"):
        yaml.safe_load(text)
    elif suffix in (".sh", ".slurm", ".sbatch") and shutil.which("bash"):
        subprocess.run(["bash", "-n"], input=text.encode(), check=True)
    elif suffix in native_source.SUFFIXES:
        code = native_source.without_strings(text)
        assert len(re.findall(r"#\s*if", code)) == len(re.findall(r"#\s*endif", code))
        brackets, removed = re.sub(r"[^][(){}]", "", code), 1
        while removed:
            brackets, removed = re.subn(r"\(\)|\[\]|\{\}", "", brackets)
        assert not brackets, name


def _places(found) -> list:
    return [(one.cause, place) for one in found for place in (one.location, *one.related)]


def mended(root: Path, files: dict, facts: Facts | None = None, *, unsafe=False, left=()) -> Outcome:
    """Writes `files`, fixes them for `facts`, and checks the result. `left` lists the causes that remain."""
    facts = facts or target()
    before = contents(write(root, files))
    found = findings(root, facts)
    shown = fix_for(root, facts, unsafe=unsafe)
    assert contents(root) == before, "written without `apply`"
    report = fix_for(root, facts, unsafe=unsafe, apply=True)
    after = contents(root)

    assert report.diff == shown.diff
    assert sorted(report.paths) == sorted(name for name in after if after[name] != before[name])
    assert unsafe or not any(change.risk for change in report.made)
    texts = {name: Layout(data).text for name, data in after.items()}
    for name in report.paths:
        assert_parses(name, texts[name])

    assert {change.cause for change in report.made[:1]} <= {one.cause for one in found}, (
        "fixed with no finding"
    )
    remaining = findings(root, facts)
    assert sorted({one.cause for one in remaining}) == sorted(left)
    assert _places(remaining) == _places(report.findings)

    again = fix_for(root, facts, unsafe=unsafe, apply=True)
    assert (again.diff, again.undo, contents(root)) == (b"", None, after)
    if report.undo and shutil.which("git"):
        undo = ["git", "-c", "core.autocrlf=false", "-C", root, "apply", "--whitespace=nowarn", report.undo]
        subprocess.run(undo, check=True)
        assert contents(root) == before
        write(root, after)
    return Outcome(report, texts, found)
