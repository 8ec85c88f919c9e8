"""Each library's file is valid and sourced, and its examples are explained by the change that holds them."""

import re
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

import torchmend
from torchmend.evidence.machine.packages import Distribution, notable_versions
from torchmend.knowledge import libraries, table
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.model.facts import Certainty

CHANGES = libraries.all_changes()
CHANGE = '[[change]]\napi = "a"\ncertainty = "read"\nsource = "changelog"\n'


@pytest.mark.parametrize(
    ("change", "example"),
    [
        pytest.param(change, example, id=f"{change.package}/{change.api}")
        for change in CHANGES
        for example in change.examples
    ],
)
def test_an_example_is_explained_by_its_change(change, example):
    found = torchmend.explain(example.log).findings[0]
    cause = "dependency-too-new" if change.removed else "dependency-too-old"
    cause = "removed-torch-api" if change.package in FAMILY else cause
    assert (found.cause, found.severity) == (cause, "error")
    assert (found.details["package"], found.details["name"]) == (change.package, change.api)
    assert f"{change.package} {change.removed or change.added}" in found.message


def test_every_entry_has_a_known_source():
    sources = {row["id"] for row in table.rows("sources")}
    wheels = [one.first_wheels for one in libraries.all_libraries().values() if one.first_wheels]
    for entry in (*CHANGES, *wheels):
        assert entry.source in sources
        assert (entry.certainty is Certainty.RECALLED) == (entry.source == "memory")


def test_nothing_is_listed_twice():
    everyone = libraries.all_libraries().values()
    for values in (
        [change.api for change in CHANGES],
        [name for change in CHANGES for name in change.names],
        [name.lower().replace("-", "_") for one in everyone for name in (one.name, *one.aliases)],
    ):
        assert sorted(values) == sorted(set(values))


def test_every_pattern_and_range_parses():
    """They are parsed only when they are needed, so loading a file does not try them."""
    for change in CHANGES:
        re.compile(change.native)
        re.compile(change.needed_by.line if change.needed_by else "")
        assert bool(SpecifierSet(change.spared)) == bool(change.spared)
    for one in libraries.all_libraries().values():
        assert bool(SpecifierSet(one.checks_cuda_minor)) == bool(one.checks_cuda_minor)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("aliasses = []", "unknown field `aliasses`"),
        ("aliases = [", ""),
        ('paired_in = ["source"]', "Invalid enum value 'source'"),
        (CHANGE + 'removed = "1.0"\nmesages = ["a"]', r"unknown field `mesages` - at `\$.change\[0\]`"),
        (CHANGE + 'removed = 1.10\nmessages = ["a"]', "Expected `str`, got `float`"),
        (CHANGE + 'removed = "v1"\nmessages = ["a"]', "written as numbers"),
        (CHANGE + 'messages = ["a"]', "either `added` or `removed`"),
        (CHANGE + 'removed = "1.0"', "needs `messages`"),
        (CHANGE + 'added = "1.0"\nnames."a.b" = ""', "an added name is `hard`"),
        (CHANGE + 'removed = "1.0"\nnames."a.b" = ""', "needs `instead`"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, complaint):
    (tmp_path / "demo.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"(?s)^demo\.toml: .*{complaint}"):
        libraries.read(tmp_path / "demo.toml")


@pytest.mark.parametrize(
    ("api", "lacking", "having"),
    [
        ("PILLOW_VERSION", "7.0.0 9.0.0", "6.2.2 7.1.0 8.4.0"),
        ("pkg_resources.packaging", "70.0.0 70.3.0 84.2.1", "69.5.1 71.0.0 81.0.0"),
        ("np.bool, np.long", "1.26.4", "1.21.6 2.4.6"),
        ("torch.stft(x, n)", "2.0.1 2.0.0a0+git1234567", "1.13.1 unknown"),
    ],
)
def test_the_releases_that_lack_a_name(api, lacking, having):
    change = libraries.change_named(api)
    assert [one for one in f"{lacking} {having}".split() if change.is_missing_from(one)] == lacking.split()


def test_a_pin_leaves_out_an_earlier_release_that_lacked_the_name():
    found = torchmend.explain("ImportError: cannot import name 'PILLOW_VERSION' from 'PIL'").findings[0]
    assert any("pillow<9.0,!=7.0.0" in (one.command or "") for one in found.help)


def test_a_name_that_is_yet_to_come_is_not_called_removed():
    found = torchmend.explain("ImportError: cannot import name 'solve' from 'torch.linalg'").findings[0]
    assert found.cause == "removed-torch-api"
    assert "1.12" not in found.message


def test_one_file_serves_logs_and_installed_packages():
    report = torchmend.explain(
        "scikit_image==0.19.3\nImportError: cannot import name 'circle' from 'skimage.draw'"
    )
    assert report.facts.packages == {"scikit-image": "0.19.3"}
    assert report.findings[0].confidence == "confirmed"
    installed = [Distribution(name, "0.26.0", Path()) for name in ("scikit_image", "private_tool")]
    assert notable_versions(installed, {}) == {"scikit-image": "0.26.0"}


@pytest.mark.parametrize(("python", "caps"), [("3.8", ["scikit-image<0.18"]), ("3.11", [])])
def test_a_plan_caps_a_library_only_where_the_old_release_has_a_wheel(tmp_path, python, caps):
    (tmp_path / "train.py").write_text("import torch\nfrom skimage.measure import compare_ssim\n")
    plan = torchmend.plan(tmp_path, gpus="RTX 3090", python_version=python).plan
    assert [one for one in plan.caps if "scikit" in one] == caps
    assert any("compare_ssim" in one.api for one in plan.manual_fixes) != bool(caps)
