"""The environment that a newcomer to a project would have: the newest release of everything."""

from torchmend.knowledge import history
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.libraries import watched_in
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.versions import numbers

_LATEST = Origin("--latest", Trust.GIVEN)


def latest_facts(given: Facts) -> Facts:
    newest = max(builds.all_builds(), key=lambda one: numbers(one.torch))
    known = {
        name: history.history(name) for name in history.libraries() if name not in (history.PYTHON, "torch")
    }
    packages = {
        watched_in("machine").get(name, name): one.read[-1] for name, one in known.items() if one and one.read
    }
    origins = dict.fromkeys(("torch", "python", *(f"packages.{name}" for name in packages)), _LATEST)
    python = max(newest.python, key=numbers)
    return Facts(torch=newest.torch, python=python, packages=packages, origins=origins).overridden_by(given)
