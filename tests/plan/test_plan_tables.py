"""The tables behind `plan` are well formed and agree with the others."""

import re

import pytest

from torchmend.knowledge import table, wheels
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.removed_apis import all_removed
from torchmend.knowledge.source_uses import all_uses
from torchmend.model.span import release
from torchmend.model.versions import major_minor, numbers


@pytest.mark.parametrize("name", ["mmcv", "first_wheels", "source_uses"])
def test_every_row_has_a_known_source(name):
    sources = {row["id"] for row in table.rows("sources")}
    for row in table.rows(name):
        assert row["source"] in sources
        assert (table.certainty(row["certainty"]).name == "RECALLED") == (row["source"] == "memory")


def test_each_mmcv_row_is_for_a_torch_build_that_exists():
    known = {(major_minor(build.torch), build.variant, build.platform) for build in builds.all_builds()}
    for row in table.rows("mmcv"):
        assert (row["torch"], row["variant"], row["platform"]) in known
        assert {numbers(version)[0] for version in row["versions"].split()} == {
            1 if row["package"] == "mmcv-full" else 2
        }


def test_source_uses_agree_with_the_table_of_removed_apis():
    since = {(removed.package, removed.api): release(removed.since) for removed in all_removed()}
    shared = [use for use in all_uses() if (use.package, use.api) in since]
    assert len(shared) > 30
    assert [use.api for use in shared if use.span.below != since[use.package, use.api]] == []


def test_an_edit_says_what_to_write_and_each_pattern_compiles():
    for use in all_uses():
        assert use.looks_in in ("names", "native", "idiom", "native-idiom")
        assert use.hard != bool(use.instead)
        re.compile(use.pattern)


def test_first_wheels_carry_over_to_later_pythons():
    assert [wheels.first_wheel("torchvision", python) for python in ("3.8", "3.11", "3.12")] == [
        "0",
        "0.15.1",
        "0.15.1",
    ]
