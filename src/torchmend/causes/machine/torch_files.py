"""torch's own files, and the NVIDIA libraries that it loads."""

from __future__ import annotations

from collections.abc import Iterator

from torchmend.causes.install import pip
from torchmend.causes.machine.common import (
    PROBED,
    PROBLEMS,
    Seen,
    file_name,
    finding,
    folder_of,
    joined,
    known_cards,
)
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.cuda.compatibility import Fit, judge_torch
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.machine import Machine, Shadow, Torch
from torchmend.model.remedies import Pip, Setting
from torchmend.model.text import Text, some

_MOST_RELATED = 20


def _reinstall(machine: Machine, *options: str) -> Help:
    facts = machine.facts
    wheels = [build for build in builds.matching(facts) if build.package == "wheel" == facts.installer]
    if len(wheels) != 1:
        return Help(Text("reinstall torch in the way that it was installed"))
    (build,) = wheels
    return Help(Text("reinstall this build of torch"), pip(*options, *build.pip_words("torch")))


def python_seen(machine: Machine) -> Seen:
    environment, host = machine.environment, machine.host
    where = [machine.facts.system or "", environment.kind, host.container, "WSL" if host.wsl else None]
    parts = [f"{machine.facts.python or '?'} ({', '.join(filter(None, where))}) {environment.python}"]
    if not environment.started:
        parts.append(Text("it does not start here, so only its files were read"))
    return Seen(joined(parts), environment.started)


def torch_seen(machine: Machine) -> Seen:
    facts = machine.facts
    if machine.torch is None:
        return Seen(Text("not installed in this environment; `--python` names another"), False)
    if facts.other_backend:
        return Seen(
            Text(
                "{torch} for {backend}, which is out of scope",
                torch=facts.torch,
                backend=facts.other_backend,
            ),
            False,
        )
    if facts.torch_backend == "cpu":
        return Seen(Text("{torch}, for the CPU only", torch=facts.torch))
    if facts.torch_cuda:
        return Seen(Text("{torch} for CUDA {cuda}", torch=facts.torch, cuda=facts.torch_cuda))
    return Seen(Text("{torch}, of an unknown build", torch=facts.torch or "?"), False)


def kernels_seen(machine: Machine) -> Seen | None:
    facts = machine.facts
    if machine.torch is None or facts.torch_backend not in ("cuda", None):
        return None
    listed = {
        (*(f"sm_{arch}" for arch in build.sass), *(f"compute_{arch}" for arch in build.ptx or ()))
        for build in builds.matching(facts)
    }
    if facts.torch_archs:
        parts: list[str] = [" ".join(facts.torch_archs)]
    elif len(listed) == 1:
        parts = [Text("{targets}, by the tables: the libraries did not tell", targets=" ".join(listed.pop()))]
    else:
        parts = [Text("neither the libraries nor the tables name one set of targets")]
    cards = known_cards(machine).values()
    unknown = [gpu.name for gpu in cards if judge_torch(facts, gpu).fit is Fit.UNKNOWN]
    if not cards:
        parts.append(Text("not compared with a card"))
    elif unknown:
        parts.append(Text("unknown whether they run on the {gpu}; `--deep` tries", gpu=some(unknown)))
    return Seen(joined(parts), bool(cards) and not unknown)


def file_findings(machine: Machine) -> Iterator[Finding]:
    torch = machine.torch
    if torch is None:
        return
    again = _reinstall(machine, "--no-deps", "--force-reinstall")
    if torch.damaged:
        first = torch.damaged[0]
        yield finding(
            "installed-package-edited",
            Text(
                "torch's `{name}` is {problem}, so `import torch` will probably fail",
                name=file_name(first.path),
                problem=PROBLEMS[first.problem],
            ),
            severity="warning",
            at=[Location(one.path) for one in torch.damaged],
            help=[_reinstall(machine, "--no-cache-dir", "--force-reinstall")],
        )
    if torch.record and (names := torch.record.edited + torch.record.missing):
        yield finding(
            "installed-package-edited",
            Text("torch's Python files differ from what was installed: {names}", names=some(names)),
            Evidence(
                Text(
                    "{edited} edited and {missing} missing, of {count}",
                    edited=len(torch.record.edited),
                    missing=len(torch.record.missing),
                    count=torch.record.checked,
                ),
                "RECORD",
            ),
            severity="warning",
            at=[Location(f"{folder_of(torch.copy.path)}/{name}") for name in names[:_MOST_RELATED]],
            notes=[Text("reinstalling undoes the edits, so keep a copy of any that you need")],
            help=[again],
        )
    yield from _two_torches(torch, again)


def _two_torches(torch: Torch, again: Help) -> Iterator[Finding]:
    """A venv that overrides its base's torch does so on purpose. The reverse is a surprise."""
    remove = Pip("uninstall", "torch")
    hidden = next((one for one in torch.hidden if one.in_environment), None)
    if hidden and not torch.copy.in_environment:
        yield finding(
            "two-torches-installed",
            Text(
                "two torches are installed, and {outer} from outside hides this environment's {own}",
                outer=torch.copy.version or "torch",
                own=hidden.version or "torch",
            ),
            severity="warning",
            at=[Location(torch.copy.path), Location(hidden.path)],
            help=[
                Help(
                    Text(
                        "take the outer one off PYTHONPATH, or set `PYTHONNOUSERSITE=1` if it is in the "
                        "user's site folder"
                    )
                )
            ],
        )
    if len(torch.registered) > 1:
        yield finding(
            "two-torches-installed",
            Text(
                "two torches were installed over each other ({versions}), so their files may be mixed",
                versions=", ".join(torch.registered),
            ),
            severity="warning",
            at=[Location(torch.copy.path)],
            help=[
                Help(
                    Text("remove them all: repeat this until it finds none, and do the same with conda"),
                    remove,
                ),
                again,
            ],
        )


def files_seen(machine: Machine) -> Seen | None:
    if machine.torch is None:
        return None
    if machine.torch.record is None:
        return Seen(Text("no RECORD to compare with"), False)
    return Seen(Text("{count} Python files compared with RECORD", count=machine.torch.record.checked))


def library_findings(machine: Machine) -> Iterator[Finding]:
    torch = machine.torch
    if torch is None:
        return
    if missing := torch.missing_libraries:
        yield finding(
            "cuda-library-missing",
            Text("torch needs {names}, which cannot be found", names=some([one.name for one in missing])),
            *(
                Evidence(Text("`{name}` is needed by `{user}`", name=one.name, user=one.needed_by), PROBED)
                for one in missing[:3]
            ),
            confidence="confirmed" if machine.environment.started else "likely",
            at=[Location(torch.copy.path)],
            help=[_reinstall(machine, "--force-reinstall")],
        )
    # The worst first: it gives the finding its headline.
    shadows = sorted(torch.shadows, key=lambda one: not one.lacks and one.own is not None)
    if shadows and machine.facts.torch_backend in ("cuda", None):
        yield _shadowed(machine, shadows)


def _shadowed(machine: Machine, shadows: list[Shadow]) -> Finding:
    first = shadows[0]
    if first.own is None:
        message = Text(
            "{variable} puts the toolkit's stub in place of the driver's library", variable=first.variable
        )
        evidence = []
    else:
        message = Text(
            "{variable} puts another `{name}` in place of torch's own",
            variable=first.variable,
            name=file_name(first.loaded),
        )
        evidence = [Evidence(Text("torch's own is `{path}`", path=first.own), PROBED)]
    if first.lacks:
        evidence.append(
            Evidence(Text("the other one lacks `{symbol}`, which is needed", symbol=first.lacks[0]), PROBED)
        )
    fails = bool(first.lacks) or first.own is None
    return finding(
        "cuda-library-shadowed",
        message,
        *evidence,
        severity="error" if fails else "warning",
        confidence="confirmed" if fails else "possible",
        at=[Location(one.loaded) for one in shadows],
        help=[
            Help(
                Text(
                    "take `{folder}` out of {variable}; to try that, clear it",
                    folder=folder_of(first.loaded),
                    variable=first.variable,
                ),
                Setting({first.variable: None}),
            )
        ],
    )


def libraries_seen(machine: Machine) -> Seen | None:
    torch = machine.torch
    if torch is None or machine.facts.torch_backend != "cuda":
        return None
    if torch.linked is None:
        return Seen(Text("unknown: torch's libraries could not be read"), False)
    return Seen(Text("{count} found where the loader looks", count=torch.linked))
