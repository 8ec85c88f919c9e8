"""The catalogue as a whole: every cause has a page, and its examples lead to it."""

import re

import pytest

import torchmend
from torchmend.causes import catalogue
from torchmend.model.signs import Role, fold, folded_pattern, keys_of

CAUSES = catalogue.all_causes()
EXAMPLES = [
    pytest.param(cause.id, seen, id=f"{cause.id}-{n}")
    for cause in CAUSES.values()
    for n, seen in enumerate(cause.seen)
]


@pytest.mark.parametrize(("cause", "seen"), EXAMPLES)
def test_example_leads_to_its_cause(cause, seen):
    first = torchmend.explain(seen).findings[0]
    assert (first.cause, first.severity) == (cause, "error")
    assert first.evidence
    assert first.help


@pytest.mark.parametrize("cause", CAUSES.values(), ids=list(CAUSES))
def test_page_is_whole(cause):
    assert cause.fix
    assert cause.sources
    assert cause.seen or not cause.signs
    assert {*cause.look_alikes, *cause.explains} <= CAUSES.keys() - {cause.id}
    assert not cause.title.endswith(".")


def test_each_id_is_unique_and_names_its_module():
    assert all(catalogue.cause(id_) is cause for id_, cause in CAUSES.items())
    assert len(CAUSES) == sum(len(catalogue.of_family(family)) for family in catalogue.FAMILIES)


def _top_level(wording):
    bare = re.sub(r"\\.|\[[^\]]*\]", "", wording)
    while (shorter := re.sub(r"\([^()]*\)", "", bare)) != bare:
        bare = shorter
    return bare


def test_every_wording_can_match_folded_text():
    bad = []
    for sign in catalogue.all_signs():
        for wording in sign.wordings:
            least = 2 if sign.role in (Role.HINT, Role.COMPLAINT) else 3
            if any(
                len(key.encode()) < least or key != fold(key) for key in keys_of(wording)
            ) or "|" in _top_level(wording):
                bad.append(wording)
        for wording in filter(None, (*sign.wordings, sign.near, sign.unless)):
            folded_pattern(wording)
            if re.search(r"""['"`A-Z]|\\[bs*]""", re.sub(r"\(\?P|\\[DW]", "", wording)):
                bad.append(wording)
    assert bad == []
