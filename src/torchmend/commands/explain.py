"""Why did it fail?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchmend.causes import catalogue
from torchmend.commands.arguments import PathLike
from torchmend.commands.diagnosing import report_on, with_repository
from torchmend.commands.given import given_facts
from torchmend.evidence.flight.recognising import looks_like_a_dump
from torchmend.evidence.logs import reader, sources
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Report
from torchmend.model.job import RUN_MARKER
from torchmend.model.observations import Observations
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.model.machine import Machine


def explain(
    text: str | bytes,
    *,
    name: str = "<log>",
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    torch: str | None = None,
    python: PathLike | None = None,
    here: bool = False,
    machine: PathLike | None = None,
    repo: PathLike | None = None,
) -> Report:
    """Explain the text of a log or of a bug report. `name` stands for it in locations.

    The other arguments mean what the options of `torchmend explain` do. Raises InputError if the text is
    empty or no log, or if an argument has the wrong form.
    """
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"explain takes a log's text, not {type(text).__name__}; for files, use explain_files"
        )
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version, torch=torch)
    return explain_sources(
        [sources.from_text(text, name)],
        given,
        machine=machine_of(given, python, here, machine, repo),
        repo=repo,
    )


def explain_files(
    *paths: PathLike,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    torch: str | None = None,
    python: PathLike | None = None,
    here: bool = False,
    machine: PathLike | None = None,
    repo: PathLike | None = None,
) -> Report:
    """Explain files and folders as the logs of one run, in bounded memory."""
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version, torch=torch)
    observed = machine_of(given, python, here, machine, repo)
    return explain_run(paths, given, observed, repo) or explain_sources(
        [source for path in paths for source in sources.from_path(path)], given, machine=observed, repo=repo
    )


def _run_folders(path: Path) -> list[Path]:
    """The folder itself, or the latest of them if it holds nothing but runs."""
    with suppress(OSError):
        if (path / RUN_MARKER).is_file():
            return [path]
        inside = path / "runs" if path.name == ".torchmend" else path
        markers = (one / RUN_MARKER for one in inside.iterdir() if not one.name.startswith("."))
        return [marker.parent for marker in sorted(markers, key=lambda marker: marker.stat().st_mtime)[-1:]]
    return []


def explain_run(
    paths: Sequence[PathLike],
    given: Facts,
    machine: Machine | None,
    repo: PathLike | None,
) -> Report | None:
    """None unless one of the paths is a folder that `torchmend run` kept."""
    found = {Path(path): _run_folders(Path(path)) for path in paths}
    if not any(found.values()):
        return None
    from torchmend.commands.run_report import explain_folders

    folders = list(dict.fromkeys(folder for folders in found.values() for folder in folders))
    return explain_folders(folders, [path for path in found if not found[path]], given, machine, repo)


def machine_of(
    given: Facts,
    python: PathLike | None,
    here: bool,
    machine: PathLike | None,
    repo: PathLike | None = None,
) -> Machine | None:
    """A log may come from anywhere, so nothing is probed unless one of these asks for it."""
    if python is None and machine is None and not here:
        return None
    if here and machine is not None:
        raise InputError(Text("--machine stands in for probing, so it cannot go with --python or --here"))
    from torchmend.commands.check import observe

    return observe(given, python=python, machine=machine, repo=repo)


def _with_the_source(seen: Observations, logs: Sequence[sources.Source], repo: PathLike) -> Report:
    """A notebook whose outputs are the log is not read as source too, so that its lines mean one thing."""
    from torchmend.commands.cells import in_cells, saved_in
    from torchmend.evidence.machine.files import is_file

    notebooks = (Path(one.name).resolve() for one in logs if one.name.endswith(".ipynb"))
    own = [str(path) for path in notebooks if path.is_relative_to(Path(repo).resolve()) and is_file(path)]
    return in_cells(report_on(with_repository(seen, repo, own)), saved_in(repo, own))


def explain_sources(
    logs: Sequence[sources.Source],
    given: Facts,
    on_read: Callable[[int], None] = lambda _: None,
    machine: Machine | None = None,
    repo: PathLike | None = None,
) -> Report:
    if not logs:
        raise InputError(Text("name at least one log"))
    flight = None
    if any(map(looks_like_a_dump, logs)):
        from torchmend.evidence.flight.files import set_apart

        flight, logs = set_apart(logs, on_read)
    try:
        log = reader.read(logs, catalogue.all_signs(), on_read) if logs else None
    except InputError:
        if not (flight and flight.dumps and all(source.in_folder for source in logs)):
            raise
        log = None  # whatever else lies in the folder of the dumps
    seen = Observations(given=given, log=lambda: log, flight=flight, machine=machine)
    report = report_on(seen) if repo is None else _with_the_source(seen, logs, repo)
    if machine is None:
        return report
    from torchmend.evidence.machine.privacy import private_names

    return replace(report, private_names=(*report.private_names, *private_names()))
