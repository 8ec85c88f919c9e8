"""The tables behind `plan` are well formed and agree with the others."""

from torchmend.knowledge import table, wheels
from torchmend.knowledge.cuda import builds
from torchmend.model.versions import major_minor, numbers


def test_every_mmcv_row_has_a_known_source():
    sources = {row["id"] for row in table.rows("sources")}
    for row in table.rows("mmcv"):
        assert row["source"] in sources
        assert (table.certainty(row["certainty"]).name == "RECALLED") == (row["source"] == "memory")


def test_each_mmcv_row_is_for_a_torch_build_that_exists():
    known = {(major_minor(build.torch), build.variant, build.platform) for build in builds.all_builds()}
    for row in table.rows("mmcv"):
        assert (row["torch"], row["variant"], row["platform"]) in known
        assert {numbers(version)[0] for version in row["versions"].split()} == {
            1 if row["package"] == "mmcv-full" else 2
        }


def test_first_wheels_carry_over_to_later_pythons():
    assert [wheels.first_wheel("torchvision", python) for python in ("3.8", "3.11", "3.12")] == [
        "0",
        "0.15.1",
        "0.15.1",
    ]
