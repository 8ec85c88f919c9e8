"""Will it fail here? And `snapshot`, which saves the machine so that it can be asked elsewhere."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from torchmend.commands.arguments import PathLike
from torchmend.commands.cells import in_cells, saved_in
from torchmend.commands.diagnosing import report_on, with_repository
from torchmend.commands.given import given_facts
from torchmend.evidence.machine import privacy, probe
from torchmend.knowledge.cuda import cards, horizon
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Report
from torchmend.model.machine import Machine
from torchmend.model.observations import Observations
from torchmend.model.text import Text

Progress = Callable[[str], object]


def check(
    repo: PathLike | None = None,
    *,
    python: PathLike | None = None,
    machine: PathLike | None = None,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    deep: bool = False,
    progress: Progress | None = None,
    config: PathLike | None = None,
    label_progress: Callable[[int, int], object] | None = None,
    ignore: str | Iterable[str] = (),
    silence: str | Iterable[str] = (),
) -> Report:
    """Judge an environment on this machine, or the snapshot in the file `machine`.

    The arguments mean what the options of `torchmend check` do. `progress` hears of each device that
    `deep` tries. Raises InputError for an unknown GPU, or a path that is not what it should be.
    """
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version)
    require_known_cards(given, or_later=True)
    if deep and machine is not None:
        raise InputError(
            Text(
                "--deep runs on this machine, so it cannot go with --machine; `torchmend snapshot --deep` "
                "saves its result"
            )
        )
    if repo is None and config is not None:
        raise InputError(Text("--config needs a repository, where its paths start; name one, such as `.`"))
    if repo is None and (ignore or silence):
        raise InputError(Text("--ignore and --silence apply to a repository, so name one"))
    observed = observe(given, python=python, machine=machine, repo=repo, ask_driver=deep)
    seen = with_repository(Observations(), repo, ignore, silence)
    if seen.source:
        seen.source()  # a bad option is refused before the slow trials
    seen = replace(seen, machine=probe.with_trials(observed, progress) if deep else observed)
    if config is not None and repo is not None:
        from torchmend.commands.label_config import labels_of

        seen = replace(seen, labels=labels_of(os.fspath(repo), os.fspath(config), label_progress))
    return _finished(seen, repo)


def _finished(seen: Observations, repo: PathLike | None) -> Report:
    report = replace(report_on(seen), private_names=privacy.private_names())
    if repo is None or seen.source is None:
        return report
    has_built = seen.machine and any(one.place == "repository" for one in seen.machine.extensions)
    if not (seen.source().has_code or seen.labels or has_built):
        reason = Text(
            "`{path}` holds no source that could be read, so the project was not checked", path=repo
        )
        report = replace(report, unfinished=reason, notes=(*[reason] * report.failed, *report.notes))
    return in_cells(report, saved_in(repo))


def check_latest(
    repo: PathLike,
    *,
    gpus: str | Iterable[str] = (),
    python_version: str | None = None,
    ignore: str | Iterable[str] = (),
    silence: str | Iterable[str] = (),
) -> Report:
    """Judge the source alone, against the newest releases that the tables know. Nothing is probed."""
    from torchmend.commands.latest import latest_facts

    given = given_facts(gpus=gpus, python_version=python_version)
    require_known_cards(given, or_later=True)
    return _finished(with_repository(Observations(given=latest_facts(given)), repo, ignore, silence), repo)


def snapshot(
    repo: PathLike | None = None,
    *,
    python: PathLike | None = None,
    deep: bool = False,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    progress: Progress | None = None,
) -> str:
    """The JSON text that `check` and `explain` take as `machine`."""
    from torchmend.evidence.machine.snapshot import dumps

    given = given_facts(gpus=gpus, driver=driver)
    require_known_cards(given)
    observed = observe(given, python=python, repo=repo, ask_driver=deep)
    return dumps(probe.with_trials(observed, progress) if deep else observed)


def observe(
    given: Facts,
    *,
    python: PathLike | None = None,
    machine: PathLike | None = None,
    repo: PathLike | None = None,
    ask_driver: bool = False,
) -> Machine:
    """Probes this machine, or loads a snapshot, and puts the given facts in place of the observed ones.

    The driver is not asked when the options answer for it, unless `ask_driver` insists.
    """
    folder = None if repo is None else os.fspath(repo)
    if machine is None:
        interpreter = None if python is None else os.fspath(python)
        observed = probe.probe(
            interpreter, folder, ask_driver=ask_driver or not (given.gpus and given.driver)
        )
    elif python is not None:
        raise InputError(Text("--machine stands in for probing, so it cannot go with --python or --here"))
    else:
        from torchmend.evidence.machine.snapshot import load

        observed = load(os.fspath(machine))
        observed = observed if folder is None else probe.with_repository(observed, folder)
    # What followed from a replaced fact goes with it.
    stale: dict[str, Any] = {
        name: None
        for name, source in (("gpu_count", "gpus"), ("driver_cuda", "driver"))
        if source in given.origins
    }
    origins = {name: origin for name, origin in observed.facts.origins.items() if name not in stale}
    facts = replace(observed.facts, **stale, origins=origins)
    return observed._replace(facts=facts.overridden_by(given))


def require_known_cards(given: Facts, *, or_later: bool = False) -> None:
    """With `or_later`, the name of a series that came after the tables passes, with no capability."""
    for gpu in given.gpus:
        if gpu.capability is None and not (or_later and horizon.is_later_gpu(gpu)):
            nearest = cards.nearest_names(gpu.name)
            if not nearest:
                raise InputError(
                    Text(
                        "no GPU is called `{name}`; name its architecture, as in `--gpu sm_86`",
                        name=gpu.name,
                    )
                )
            raise InputError(
                Text(
                    "no single GPU is called `{name}`; the nearest: {near}; or name its architecture, as "
                    "in `--gpu sm_86`",
                    name=gpu.name,
                    near=", ".join(nearest),
                )
            )
