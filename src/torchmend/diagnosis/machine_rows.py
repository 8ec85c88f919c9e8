"""What each row of the table says about a machine."""

from collections import Counter

from torchmend.causes.case import Case
from torchmend.causes.installation._binaries import loadable, module_of
from torchmend.causes.installation._toolchain.machine import obstacles, sources_to_compile
from torchmend.causes.installation.driver_unavailable.machine import TROUBLE
from torchmend.causes.memory.shared_memory_too_small.machine import size_of
from torchmend.causes.on_machine import has_no_gpu, in_scope, known_cards, own_driver
from torchmend.diagnosis.topics import Row, Seen
from torchmend.knowledge import libraries
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.cuda.compatibility import Fit, judge_torch
from torchmend.model.facts import Trust
from torchmend.model.machine import Machine, Trial
from torchmend.model.text import Text, joined, some


def _driver_seen(machine: Machine, case: Case) -> Seen:
    facts, driver = machine.facts, machine.driver
    if facts.driver and facts.driver_cuda and not facts.firm("driver", Trust.GIVEN):
        return Seen(Text("{driver}, for CUDA up to {cuda}", driver=facts.driver, cuda=facts.driver_cuda))
    if facts.driver:
        return Seen(facts.driver)
    if driver is None or has_no_gpu(machine, driver):
        return Seen(Text("none found; `--driver` names one"), False)
    return Seen(TROUBLE.get(driver.state, Text("unknown")), False)


def _cards_seen(machine: Machine, case: Case) -> Seen:
    facts, driver = machine.facts, own_driver(machine)
    if not in_scope(machine):
        return Seen(Text("not judged: torchmend knows NVIDIA's GPUs only"), False)
    parts: list[str] = []
    for gpu, count in Counter(facts.gpus).items():
        name = gpu.name if count == 1 else f"{count} x {gpu.name}"
        if gpu.arch is None:
            parts.append(Text("{gpu} (capability unknown)", gpu=name))
        else:
            parts.append(name if gpu.name == f"sm_{gpu.arch}" else f"{name} (sm_{gpu.arch})")
    if driver and driver.cards and facts.visible_devices is not None:
        parts.append(
            Text(
                "CUDA_VISIBLE_DEVICES leaves {visible} of {count}",
                visible=len(set(driver.selection.cards)),
                count=len(driver.cards),
            )
        )
    if driver and not driver.selection.certain:
        parts.append(
            Text(
                "CUDA may number GPUs of different models in another order, unless "
                "`CUDA_DEVICE_ORDER=PCI_BUS_ID`"
            )
        )
    if driver and any(driver.cards[index].mig_instances for index in driver.selection.cards):
        parts.append(Text("divided by MIG"))
    if parts:
        return Seen(joined(parts), bool(facts.gpus) and all(gpu.arch for gpu in facts.gpus))
    if driver and not has_no_gpu(machine, driver):
        return Seen(Text("unknown; `--gpu` names one"), False)
    if machine.host.slurm:
        return Seen(Text("no GPU outside a Slurm job; run this with `srun`, or name one with `--gpu`"), False)
    return Seen(Text("no NVIDIA GPU found; `--gpu` names one"), False)


def _shm_seen(machine: Machine, case: Case) -> Seen | None:
    return Seen(size_of(machine.host.shm_bytes)) if machine.host.shm_bytes else None


def _python_seen(machine: Machine, case: Case) -> Seen:
    environment, host = machine.environment, machine.host
    where = [machine.facts.system or "", environment.kind, host.container, "WSL" if host.wsl else None]
    parts = [f"{machine.facts.python or '?'} ({', '.join(filter(None, where))}) {environment.python}"]
    if not environment.started:
        parts.append(Text("it does not start here, so only its files were read"))
    return Seen(joined(parts), environment.started)


def _torch_seen(machine: Machine, case: Case) -> Seen:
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


def _kernels_seen(machine: Machine, case: Case) -> Seen | None:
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
        parts.append(Text("not compared with a GPU"))
    elif unknown:
        parts.append(Text("unknown whether they run on the {gpu}; `--deep` tries", gpu=some(unknown)))
    return Seen(joined(parts), bool(cards) and not unknown)


def _files_seen(machine: Machine, case: Case) -> Seen | None:
    if machine.torch is None:
        return None
    if machine.torch.record is None:
        return Seen(Text("no RECORD to compare with"), False)
    return Seen(Text("{count} Python files compared with RECORD", count=machine.torch.record.checked))


def _libraries_seen(machine: Machine, case: Case) -> Seen | None:
    torch = machine.torch
    if torch is None or machine.facts.torch_backend != "cuda":
        return None
    if torch.linked is None:
        return Seen(Text("unknown: torch's libraries could not be read"), False)
    return Seen(Text("{count} found where the loader looks", count=torch.linked))


def _packages_seen(machine: Machine, case: Case) -> Seen:
    packages = machine.facts.packages
    names = [f"{one.name} {one.version}" for one in machine.companions]
    names += [
        f"{name} {packages[name]}"
        for name, one in libraries.all_libraries().items()
        if one.shown and name in packages
    ]
    return Seen(", ".join(names) or Text("none that must pair with torch"), machine.torch is not None)


def _extensions_seen(machine: Machine, case: Case) -> Seen:
    read = loadable(machine)
    names = list(dict.fromkeys(one.package if one.place == "package" else module_of(one) for one in read))
    parts = [
        Text("{count} read: {names}", count=len(read), names=some(names)) if names else Text("none found")
    ]
    if no_card := any(one.code.targets for one in read) and not known_cards(machine) and in_scope(machine):
        parts.append(Text("their kernels were not compared with a GPU"))
    if unlinked := any(one.links_torch and not one.needs_checked for one in read):
        parts.append(Text("their symbols were not compared with torch's"))
    if machine.unsearched:
        parts.append(Text("too large to search to the end: {folders}", folders=some(machine.unsearched)))
    return Seen(
        joined(parts), not (no_card or unlinked or machine.unsearched or machine.facts.system == "macos")
    )


def _toolchain_seen(machine: Machine, case: Case) -> Seen | None:
    if not in_scope(machine) or not machine.environment.started:
        return None
    nvcc, compiler = machine.nvcc, machine.compiler
    parts = [f"nvcc {nvcc.version}" if nvcc and nvcc.version else Text("no nvcc")]
    if compiler and compiler.version:
        parts.append(f"{compiler.family} {compiler.version}")
    if nvcc and not sources_to_compile(machine) and (obstacle := next(obstacles(machine), None)):
        parts.append(Text("would matter only for building an extension: {problem}", problem=obstacle.message))
        return Seen(joined(parts), judged=False)
    return Seen(joined(parts))


def outcome(trial: Trial) -> Text:
    if trial.outcome == "timed-out":
        return Text(
            "`{step}` on {device} had not finished after {seconds} s",
            step=trial.step,
            device=trial.device,
            seconds=f"{trial.seconds:.0f}",
        )
    if trial.outcome == "wrong":
        return Text(
            "`{step}` on {device} gave other numbers than on the CPU", step=trial.step, device=trial.device
        )
    return Text("`{step}` failed on {device}", step=trial.step, device=trial.device)


def _trials_seen(machine: Machine, case: Case) -> Seen | None:
    if not machine.trials:
        return None
    passed = [trial.device for trial in machine.trials if trial.outcome == "passed"]
    parts = [outcome(trial) for trial in machine.trials if trial.outcome != "passed"]
    if passed == ["cpu"]:
        return Seen(Text("matmul, convolution and their backward ran, but only on the CPU"), False)
    if passed:
        parts.append(
            Text("matmul, convolution and their backward ran on {devices}", devices=", ".join(passed))
        )
    return Seen(joined(parts))


# In the order in which their faults should be mended: a new torch means new extensions too.
ROWS = (
    Row("python", "Python", _python_seen),
    Row("gpus", Text("GPUs"), _cards_seen),
    Row("driver", Text("driver"), _driver_seen),
    Row("torch", "torch", _torch_seen),
    Row("kernels", Text("torch's kernels"), _kernels_seen),
    Row("files", Text("torch's files"), _files_seen),
    Row("libraries", Text("NVIDIA libraries"), _libraries_seen),
    Row("packages", Text("torch's companions"), _packages_seen),
    Row("extensions", Text("extensions"), _extensions_seen),
    Row("toolchain", Text("compilers"), _toolchain_seen),
    Row("shm", "/dev/shm", _shm_seen),
    Row("deep", Text("trial run"), _trials_seen),
)
