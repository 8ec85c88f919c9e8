"""The table of import names is consistent, and never leads to a stranger's package."""

import sys
import zipfile

import pytest
import verify_import_names
from packaging.requirements import Requirement

from torchmend.knowledge import import_names as names
from torchmend.knowledge import table, tied
from torchmend.model.facts import Certainty

EVERYONE = names.all_suppliers()


@pytest.mark.parametrize(
    ("module", "distribution"),
    [
        ("cv2", "opencv-python"),
        ("skimage.measure.label", "scikit-image"),
        ("google.protobuf.text_format", "protobuf"),
        ("google.cloud.storage", "google-cloud-storage"),
        ("ruamel.yaml", "ruamel.yaml"),
        ("whisper", "openai-whisper"),
        ("google", None),
        ("google.unheard_of", None),
        ("utils", None),
        ("CV2", None),
        ("", None),
        (".yaml", None),
    ],
)
def test_an_import_leads_to_its_distribution(module, distribution):
    found = names.supplier_of(module)
    assert (found.distribution if found else None) == distribution


def test_a_namespace_lists_those_that_share_it():
    def under(namespace):
        return tuple(
            one for one in names.all_suppliers() if any(m.startswith(f"{namespace}.") for m in one.imports)
        )

    assert [one.distribution for one in under("ruamel")] == ["ruamel.yaml"]
    assert under("yaml") == ()


def test_an_alternative_counts_in_any_spelling():
    assert names.imports_of("OpenCV_Python.Headless") == ("cv2",)
    assert "pillow-simd" in names.supplier_of("PIL").distributions
    assert names.imports_of("unheard-of") == ()


@pytest.mark.parametrize(
    ("asked", "meant"),
    [("sklearn", "scikit-learn"), ("pytorch", "torch"), ("pil", "pillow"), ("tensorflow_gpu", "tensorflow")],
)
def test_a_dead_name_leads_to_the_living_one(asked, meant):
    assert names.meant_by(asked).distribution == meant
    assert names.meant_by(meant) is None


def test_a_name_that_is_a_strangers_on_pypi_is_not_asked_of_it():
    assert names.supplier_of("clip").requirement == "git+https://github.com/openai/CLIP.git"
    assert names.supplier_of("apex.amp").requirement is None
    assert names.supplier_of("yaml").requirement == "PyYAML"


def test_a_name_may_be_both_a_library_and_a_projects_own():
    assert names.supplier_of("datasets")
    assert [names.is_often_own(one) for one in ("datasets.coco", "utils", "yaml")] == [True, True, False]


def test_nothing_is_listed_twice():
    misnames = [names.normalised(name) for one in EVERYONE for name in one.misnames]
    for values in (
        [module for one in EVERYONE for module in one.imports],
        [name for one in EVERYONE for name in one.distributions] + misnames,
    ):
        assert sorted(values) == sorted(set(values))


def test_every_row_is_well_formed_and_sourced():
    sources = {row["id"] for row in table.rows("sources")}
    for row in table.rows("import_names"):
        assert row["source"] in sources
        assert (table.certainty(row["certainty"]) is Certainty.RECALLED) == (row["source"] == "memory")
        assert row["torch"] in ("", "needs", "tied")
        assert row["origin"].startswith(("https://", "git+https://")) or not row["origin"]
    for one in EVERYONE:
        assert all(Requirement(name).name == name for name in (one.distribution, *one.alternatives))
        assert one.imports
        assert all(part.isidentifier() for module in one.imports for part in module.split("."))
        assert not any(names.is_standard(module, None) for module in one.imports)


def test_the_tied_packages_are_marked():
    assert all(names.supplier_named(package).is_tied for package in tied.packages())


@pytest.mark.parametrize(
    ("module", "having", "lacking"),
    [
        ("distutils.version", "3.6 3.11.7", "3.12 3.15"),
        ("tomllib", "3.11 3.16", "3.10.13"),
        ("dataclasses", "3.7", "3.6"),
        ("cPickle", "2.7", "3.8"),
        ("winreg", "3.6 3.14", "2.7"),
        ("numpy", "", "3.11"),
    ],
)
def test_the_pythons_that_come_with_a_module(module, having, lacking):
    assert [one for one in f"{having} {lacking}".split() if names.is_standard(module, one)] == having.split()


def test_this_pythons_public_modules_are_standard():
    here = "{}.{}".format(*sys.version_info)
    assert [
        one for one in sys.stdlib_module_names if one[0] != "_" and not names.is_standard(one, here)
    ] == []
    assert (names.is_standard("imp", None), names.is_standard("urllib2", None)) == (True, False)


@pytest.mark.parametrize(
    ("file", "requires", "said"),
    [
        ("pywt/__init__.py", "torch; extra == 'test'", "ok"),
        ("pywt.cpython-311-x86_64-linux-gnu.so", "torchfile", "ok"),
        ("pywt_extra/__init__.py", "numpy", "it does not hold `pywt`"),
        ("pywt/__init__.py", "torch>=2", "it requires torch"),
    ],
)
def test_the_script_compares_a_wheel_with_its_row(tmp_path, capsys, file, requires, said):
    with zipfile.ZipFile(tmp_path / "pywavelets-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(file, "")
        about = f"Name: PyWavelets\nVersion: 1.0\nRequires-Dist: {requires}\n"
        wheel.writestr("pywavelets-1.0.dist-info/METADATA", about)
    assert verify_import_names.main([str(tmp_path)]) == (said != "ok")
    assert f"PyWavelets 1.0: {said}" in capsys.readouterr().out


@pytest.mark.parametrize(("given", "said"), [("unheard-of", "neither a folder"), ("clip", "openai/CLIP")])
def test_the_script_asks_the_index_only_for_what_the_table_takes_from_it(capsys, given, said):
    assert verify_import_names.main([given]) == 2
    assert said in capsys.readouterr().err
