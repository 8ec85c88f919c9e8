"""Would it survive on those GPUs?"""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchmend.commands import fitting
from torchmend.commands.arguments import PathLike, listed
from torchmend.commands.cells import in_cells, scripts_in
from torchmend.commands.check import observe, require_known_cards
from torchmend.commands.diagnosing import report_on, with_source
from torchmend.commands.given import card_names, given_facts
from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.machine import privacy
from torchmend.evidence.machine.files import is_file
from torchmend.evidence.machine.interpreter import find_interpreter
from torchmend.evidence.repo.loaded import Loaded
from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.evidence.repo.texts import Texts
from torchmend.knowledge.cuda import card_memory
from torchmend.knowledge.cuda.cards import multiprocessors
from torchmend.launch import notebooks
from torchmend.launch.interpreter import in_environment, interpreter_of
from torchmend.launch.rehearsal import Output, run_rehearsal
from torchmend.model import secrets
from torchmend.model.errors import InputError
from torchmend.model.facts import Origin, Trust
from torchmend.model.machine import Machine
from torchmend.model.observations import Observations
from torchmend.model.rehearsal import ALLOWANCE, Change, Reach, Rehearsal, RehearsalReport, VirtualCard
from torchmend.model.source import Source
from torchmend.model.text import Text
from torchmend.model.versions import numbers

STEPS, TIMEOUT = 3, 1800
_GIB = 1 << 30
_BY_PRODUCTS = re.compile(r"/__pycache__(?:/|$)|/torchmend-rehearsal\.pth$")
# What libraries keep in shared memory and in temporary folders while they run.
_PASSING = re.compile(
    r"^/dev/shm/|/(?:tmp\w{8}|pymp-\w+|torch(?:elastic|inductor)_[^/]+|torch-shm-dir-\w+)(?:/|$)"
)
_ANNOUNCEMENTS = {
    "overlay": Text("rehearsing on {cards}, in a sandbox: your files stay as they are"),
    "copy": Text("rehearsing on {cards}, in a copy of this folder: your files stay as they are"),
    "none": Text("rehearsing on {cards}, unprotected: what the script writes or removes is real"),
}


class RehearsalOptions(NamedTuple):
    gpus: Sequence[str]
    gpu_memory: float | None
    steps: int
    shapes_only: bool
    timeout: float
    unprotected: bool


class Stage(NamedTuple):
    """What is known before the job starts."""

    machine: Machine
    texts: Texts
    source: Source
    repo: PathLike | None  # None: the source is read only for its extensions
    is_snapshot: bool = False


def rehearse(
    command: Sequence[str],
    *,
    gpus: str | Iterable[str] = (),
    gpu_memory: float | None = None,
    steps: int = STEPS,
    shapes_only: bool = False,
    largest: bool = False,
    timeout: float = TIMEOUT,
    repo: PathLike | None = None,
    python: PathLike | None = None,
    machine: PathLike | None = None,
    driver: str | None = None,
    unprotected: bool = False,
    announce: Callable[[str], object] = lambda _: None,
) -> RehearsalReport:
    """Runs `command` on virtual GPUs. Its output is this process's.

    The arguments mean what the options of `torchmend rehearse` do. `announce` hears what the user should
    know before the command starts. Raises InputError for a bad argument, a command that cannot start,
    or a machine on which the user's files cannot be protected.
    """
    options = RehearsalOptions(listed(gpus), gpu_memory, steps, shapes_only or largest, timeout, unprotected)
    check_arguments(command, options)
    if largest:
        fitting.require_a_place(command)
    named = find_interpreter(os.fspath(python)).environment.python if python and not machine else None
    if named:
        command = in_environment(command, named)
    if notebooks.named_in(command) is not None:
        notebooks.runnable(command := notebooks.with_a_python(command, named))  # a bad one is refused at once
    observed = observe_for(command, options.gpus, repo, python, machine, driver)
    texts = open_repository(_root(command, repo))
    stage = Stage(observed, texts, read_repository(texts, command=command), repo, machine is not None)

    def run(words: Sequence[str]) -> RehearsalReport:
        return rehearse_on(stage, words, options, announce)[0]

    report = fitting.largest(command, run, announce) if largest else run(command)
    return in_cells(report, lambda: scripts_in(texts))


def rehearse_on(
    stage: Stage,
    command: Sequence[str],
    options: RehearsalOptions,
    announce: Callable[[str], object] = lambda _: None,
    output: Output | None = None,
) -> tuple[RehearsalReport, Rehearsal]:
    observed, texts, source, repo, is_snapshot = stage
    root, shapes_only = texts.tree.root, options.shapes_only
    cards, notes = _cards(observed, card_names(options.gpus)[0], options.gpu_memory)
    release = numbers(observed.facts.torch or "")[:2]
    if not is_snapshot and release and release < ((2, 3) if shapes_only else (1, 4)):
        raise InputError(
            Text("--shapes-only needs torch 2.3 or later, not {torch}", torch=observed.facts.torch)
            if shapes_only
            else Text("a rehearsal needs torch 1.4 or later, not {torch}", torch=observed.facts.torch)
        )
    command, of_a_notebook = notebooks.runnable(command)
    settings = {
        **of_a_notebook,
        "cards": [
            (card.gpu.name, *divmod(card.gpu.arch or 0, 10), card.memory, multiprocessors(card.gpu))
            for card in cards
        ],
        "allowance": ALLOWANCE,
        "steps": options.steps,
        "shapes_only": shapes_only,
        **_extension_settings(root, texts, source, observed),
    }
    ending = run_rehearsal(
        command,
        settings,
        options.timeout,
        protect=not options.unprotected,
        output=output,
        announce=lambda sandbox: announce(Text(_ANNOUNCEMENTS[sandbox].template, cards=card_counts(cards))),
    )
    job = Rehearsal(ending, cards, str(root))
    loaded = Loaded(job, root, source)
    reach = Reach(loaded.holds, bool(loaded.builds), is_their_machine=is_snapshot)
    seen = Observations(machine=observed, rehearsal=job, reach=reach)
    report = report_on(seen if repo is None else with_source(seen, lambda: texts, lambda: source))
    if shapes_only:
        notes.append(
            Text("tensors of 1 MiB or more had no values, so labels and indices that large went unchecked")
        )
    if (variable := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        notes.append(Text("`CUDA_VISIBLE_DEVICES={value}` applied to the virtual GPUs", value=variable))
    whole = RehearsalReport(
        facts=observed.facts,
        findings=report.findings,
        terminal=report.terminal,
        notes=(*notes, *report.notes),
        private_names=privacy.private_names(),
        steps=job.steps,
        ran_to_end=ending.status == 0 and job.went_well,
        tier="full" if job.peaks is not None else "reduced" if job.of["virtual"] else None,
        peaks=job.peaks,
        unfinished=report.doubt or None,
        sandbox=ending.sandbox,
        changes=_worth_saying(ending.changes),
    )
    return whole, job


def check_arguments(
    command: Sequence[str], options: RehearsalOptions, *more: tuple[str, float, float]
) -> None:
    """`more` are other options, each with its value and the number that this must exceed."""
    if isinstance(command, str):
        raise TypeError("rehearse takes a command as a list of words")
    if sys.platform == "win32" and not options.unprotected:
        raise InputError(
            Text(
                "Windows cannot protect your files from the script, so rehearse in WSL 2, or add "
                "`--unprotected` in a copy of the project that you can spare"
            )
        )
    if not command:
        raise InputError(Text("name the command after `--`, as in `-- python train.py`"))
    secrets.remember(secrets.values_in(os.environ, command))
    for option, value, least in (
        ("--steps", options.steps, 0),
        ("--timeout", options.timeout, 0),
        ("--gpu-memory", options.gpu_memory, ALLOWANCE / _GIB),
        *more,
    ):
        if value is not None and not (least < value < 1e9 and math.isfinite(value)):
            raise InputError(
                Text(
                    "{option} takes a number above {least}, not {value}",
                    option=option,
                    least=least,
                    value=value,
                )
            )


def _root(command: Sequence[str], repo: PathLike | None) -> Path:
    """The repository, or else the working folder, or the script's own if it lies elsewhere."""
    here = Path(os.path.realpath(repo if repo is not None else "."))
    script = next(
        (Path(word).resolve() for word in command if word.endswith((".py", ".ipynb")) and is_file(word)), None
    )
    is_vast = here in (Path(os.path.realpath(os.path.expanduser("~"))), Path(here.anchor))  # noqa: PTH111
    if repo is None and script and (is_vast or not script.is_relative_to(here)):
        return script.parent
    return here


def observe_for(
    command: Sequence[str],
    names: Sequence[str],
    repo: PathLike | None,
    python: PathLike | None,
    machine: PathLike | None,
    driver: str | None,
) -> Machine:
    given = given_facts(gpus=names, driver=driver)
    require_known_cards(given)
    if python is None and machine is None:
        python = interpreter_of(command)
    observed = observe(
        given, python=python, machine=machine, repo=_root(command, repo) if repo is None else repo
    )
    facts = observed.facts
    if not facts.gpus:
        raise InputError(Text('name the GPUs to rehearse on, as in `--gpu "2xRTX 3090"`'))
    require_known_cards(facts)
    origins = {**facts.origins, "gpu_count": Origin(facts.where("gpus"), Trust.GIVEN)}
    facts = replace(facts, gpu_count=len(facts.gpus), origins=origins)
    if names and machine is None:  # this machine's driver is not theirs
        kept = {name: one for name, one in origins.items() if driver or not name.startswith("driver")}
        return observed._replace(
            facts=replace(facts, driver=driver, driver_cuda=None, origins=kept), driver=None
        )
    return observed._replace(facts=facts)


def _cards(
    observed: Machine, names: Sequence[str], gpu_memory: float | None
) -> tuple[list[VirtualCard], list[str]]:
    probed = {card.gpu: card for card in observed.driver.cards} if observed.driver and not names else {}
    cards, notes = [], []
    for gpu, name in zip(
        observed.facts.gpus, names or [gpu.name for gpu in observed.facts.gpus], strict=True
    ):
        exact = int(gpu_memory * _GIB) if gpu_memory else None
        if exact is None and gpu in probed:
            exact = card_memory.capacity_of_probed(probed[gpu])
        sizes = [] if exact else card_memory.capacities_of(name)
        cards.append(VirtualCard(gpu, exact or (sizes[0].seen if sizes else None)))
        if not exact and not sizes:
            notes.append(Text("the memory of {gpu} is not known; state it with `--gpu-memory`", gpu=gpu.name))
        elif len(sizes) > 1:
            notes.append(
                Text(
                    "{gpu} comes with {sizes} GB, and the least was assumed; `--gpu-memory` states another",
                    gpu=gpu.name,
                    sizes=", ".join(f"{size.advertised:g}" for size in sizes),
                )
            )
    return cards, list(dict.fromkeys(notes))


def _worth_saying(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The project's own come first, by their paths from the working folder."""
    here = Path.cwd()
    inside, outside = [], []
    for action, path in sorted(set(changes), key=lambda change: change.path):
        if _BY_PRODUCTS.search(path) or (
            action == "created" and not Path(path).is_relative_to(here) and _PASSING.search(path)
        ):
            continue
        if Path(path).is_relative_to(here):
            inside.append(Change(action, str(Path(path).relative_to(here))))
        else:
            outside.append(Change(action, path))
    return (*inside, *outside)


def card_counts(cards: Sequence[VirtualCard]) -> str:
    names = [card.gpu.name for card in cards]
    return ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))


def _extension_settings(root: Path, texts: Texts, source: Source, observed: Machine) -> dict[str, object]:
    extensions = extensions_in(texts)
    with_torch = [build for build in source.builds if build.by_torch or build.entries]
    return {
        "root": str(root),
        "declared": [name for build in with_torch if not build.optional for name in build.modules],
        "unguarded": [
            name for build in with_torch if build.entries and not build.guarded for name in build.modules
        ],
        "stand_ins": extensions.stand_ins_by_import(),
        "stand_ins_by_source": extensions.bindings,
        "absent_packages": [module.package for module in extensions.modules if module.needs_package],
        "libraries": {
            os.path.realpath(one.path): bool(one.code.targets or one.code.other_targets)
            for one in observed.extensions
            if one.links_torch
        },
    }
