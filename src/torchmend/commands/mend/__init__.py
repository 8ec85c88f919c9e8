"""Take me from a fresh clone to a training step."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from torchmend.commands.arguments import PathLike, listed
from torchmend.commands.diagnosing import report_on
from torchmend.commands.fix import after_interruption
from torchmend.commands.mend import starting
from torchmend.commands.mend.account import account, edits_of
from torchmend.commands.mend.bench import Bench, Request
from torchmend.commands.mend.installs import Installs
from torchmend.commands.mend.loop import Loop
from torchmend.commands.mend.progress import Progress
from torchmend.commands.plan import options_of
from torchmend.commands.rehearse import STEPS, TIMEOUT, RehearsalOptions, check_arguments, observe_for
from torchmend.evidence.machine.interpreter import find_interpreter
from torchmend.evidence.repo.walk import walk
from torchmend.launch import notebooks
from torchmend.launch.interpreter import interpreter_of
from torchmend.model.errors import InputError
from torchmend.model.mend import MendReport, State
from torchmend.model.observations import Observations
from torchmend.model.plan import Impasse, PlanOptions
from torchmend.model.text import Text
from torchmend.remedies import environment, exchange, interrupts
from torchmend.remedies.site import site_of
from torchmend.remedies.undo import apply_with_undo

ROUNDS, TIME_LIMIT = 40, 7200


def mend(
    command: Sequence[str],
    repo: PathLike = ".",
    *,
    python: PathLike | None = None,
    create: PathLike | None = None,
    apply: bool = False,
    unsafe: bool = False,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    torch: str | None = None,
    mirror: str | None = None,
    torch_mirror: str | None = None,
    gpu_memory: float | None = None,
    steps: int = STEPS,
    shapes_only: bool = False,
    timeout: float = TIMEOUT,
    unprotected: bool = False,
    rounds: int = ROUNDS,
    time_limit: float = TIME_LIMIT,
    announce: Callable[[str], object] = lambda _: None,
) -> MendReport:
    """Rehearse `command`, and cure one failure after another, until it trains. Writes only with `apply`.

    The arguments mean what the options of `torchmend mend` do, and `announce` hears of each round.
    The process's working folder and variables change during the call, so no other thread may rely on them.
    Raises InputError for a bad argument, or if it cannot do its job.
    """
    if sys.platform == "win32":
        raise InputError(Text("`mend` needs Linux; on Windows, run it in WSL 2"))
    rehearsal = RehearsalOptions(listed(gpus), gpu_memory, steps, shapes_only, timeout, unprotected)
    check_arguments(command, rehearsal, ("--rounds", rounds, 0), ("--time-limit", time_limit, 0))
    _check_options(python, create, python_version, torch)
    command = notebooks.with_a_python(command, "python")
    options = replace(options_of("uv", mirror, torch_mirror, torch), installs_toolkit=True)
    root = walk(repo).root
    request = Request(
        root=root,
        start=_start(root, command),
        command=["env", *command] if re.match(r"\w+=", command[0]) else command,
        rehearsal=rehearsal,
        driver=driver,
        unsafe=unsafe,
        rounds=rounds,
        deadline=time.monotonic() + time_limit,
        announce=announce,
    )
    notes = after_interruption(root, apply)
    folder = None if create is None else Path(os.path.expanduser(create)).absolute()  # noqa: PTH111
    is_new = folder is not None and not environment.is_ours(folder)
    if folder and is_new:
        observed = observe_for(command, rehearsal.gpus, root, sys.executable, None, driver)
        if isinstance(impasse := starting.create(request, folder, python_version, options), Impasse):
            findings = report_on(Observations(given=observed.facts, impasse=impasse)).findings
            return MendReport(
                facts=observed.facts, findings=findings, outcome="stuck", reason=findings[0].message
            )
    named = folder or python or interpreter_of(command)
    if (
        not (folder or python)
        and observe_for(command, rehearsal.gpus, root, named, None, driver).torch is None
    ):
        raise InputError(
            Text(
                "the command's Python has no torch; make an environment with `--create DIR`, or name yours "
                "with `--python`"
            )
        )
    with interrupts.raised():
        report = _mend(request, named and os.fspath(named), options, apply=apply, is_new=is_new)
    return replace(report, notes=(*notes, *report.notes))


def _check_options(
    python: PathLike | None, create: PathLike | None, python_version: str | None, torch: str | None
) -> None:
    if python is not None and create is not None:
        raise InputError(Text("--python names an environment and --create makes one, so give one of them"))
    if create is None and (python_version or torch):
        raise InputError(Text("--python-version and --torch are for the new environment of --create"))


def _start(root: Path, command: Sequence[str]) -> Path:
    """The working folder, unless it lies outside the repository and the command names nothing in it."""
    here = Path.cwd().resolve()
    scripts = (
        word for word in command if word.endswith((".py", ".sh", ".ipynb")) and not Path(word).is_absolute()
    )
    return here if here.is_relative_to(root) or any((here / one).is_file() for one in scripts) else root


def _mend(
    request: Request, python: str | None, options: PlanOptions, *, apply: bool, is_new: bool
) -> MendReport:
    found = find_interpreter(python)
    base = site_of(found.environment.python, found.import_path)
    progress = Progress(request.root, base.python)
    with progress.held():
        bench = Bench(request, base, progress.scratch, progress.log)
        installs = Installs(bench, progress.store, options)
        state, actions = progress.load(bench)
        if actions:
            request.announce(
                Text("going on from the last call; changes kept from it: {count}", count=len(actions))
            )
        bench.hold(state)
        loop = Loop(bench, installs, options, actions, lambda kept: progress.save(bench, kept, bench.state))
        loop.run()
        report = account(loop)
        left = _write(bench, report, apply=apply, packages=apply or is_new)
        progress.save(
            bench, () if apply else loop.actions, left, report.requirements if apply or is_new else None
        )
        progress.keep_only(left)
    is_pending = bool(left.packages) or (bool(report.paths) and not apply)
    return replace(report, is_applied=apply and bool(report.paths or report.moved), is_pending=is_pending)


def _write(bench: Bench, report: MendReport, *, apply: bool, packages: bool) -> State:
    """Returns what is left to apply. The packages of a new environment go in at once, and for good."""
    layered, state, root = bench.layered, bench.state, bench.request.root
    change = None
    if packages and state.packages:
        files = {
            layered.base.path(name): source
            for name, source in layered.differences(state.packages).items()
            if source
        }
        old = (layered.original[name] for name in state.packages if name in layered.original)
        gone = (path for one in old if layered.base.may_change(one) for path in one.files.values())
        change = exchange.exchange_in(layered.base, dict.fromkeys(gone) | files, sorted(state.packages))
    if apply:
        apply_with_undo(root, edits_of(bench), change)
    elif change:
        with environment.unfinished(layered.base.data):
            exchange.make_for_good(change)
            environment.refresh_lock(layered.base.data, report.requirements)
    if apply:
        return State(
            variables=state.variables,
            pins=state.pins,
            start=state.start,
            is_unsafe=state.is_unsafe and bool(state.variables),
        )
    return replace(state, packages={}) if packages else state
