"""Each cause is found in its logs, at the right line, and is not blamed for its look-alikes."""

import pytest
from fixtures import Log, LookAlike, discover

import torchmend

FIXTURES = list(discover())


def each(kind):
    chosen = [
        pytest.param(id_, one, id=f"{id_}/{one.name}") for id_, one in FIXTURES if isinstance(one, kind)
    ]
    return pytest.mark.parametrize(("cause", "fixture"), chosen)


@each(Log)
def test_log(cause, fixture):
    findings = torchmend.explain(fixture.text, **fixture.given).findings
    named = [one for one in findings if one is findings[0] or (fixture.rival and one.rival)]
    assert cause in [one.cause for one in named]
    found = next(one for one in named if one.cause == cause)
    assert (found.severity, found.location and found.location.line) == (fixture.severity, fixture.line)
    assert fixture.confidence in (None, found.confidence)


@each(LookAlike)
def test_look_alike(cause, fixture):
    findings = torchmend.explain(fixture.text, **fixture.given).findings
    errors = [one.cause for one in findings if one.severity == "error" and not one.rival]
    assert cause not in errors
    assert errors[:1] == ([fixture.cause] if fixture.cause else [])
