"""Compiled extensions that should hold GPU code, and hold none."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._binaries import (
    each_extension,
    is_companion,
    loadable,
    location_of,
    name_of,
    rebuilding,
    siblings,
)
from torchmend.causes.installation.cpu_only_extension import CAUSE
from torchmend.causes.on_machine import PROBED, torch_evidence
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.machine import Extension, Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text

# Their setup scripts fall back to a CPU build without a word when they find no toolkit or no GPU.
_MEANT_FOR_GPUS = frozenset({"mmcv", "detectron2", "maskrcnn_benchmark", "pytorch3d"})


def _without_gpu_code(machine: Machine, one: Extension) -> Iterator[Finding]:
    if machine.facts.torch_backend != "cuda" or not one.links_torch or one.code.targets or one.damage:
        return
    if one.place == "repository":
        sources = machine.repository.cuda_sources if machine.repository else ()
        here = location_of(machine, one).path.rpartition("/")[0]
        source = next((path for path in sources if not here or path.startswith(f"{here}/")), None)
        others = [other for other in loadable(machine) if other.place == "repository"]
        meant = source and Evidence(Text("there are CUDA sources beside it"), source)
    else:
        others = siblings(machine, one)
        is_meant = one.package in _MEANT_FOR_GPUS or (
            is_companion(machine, one) and one.package not in ("torchaudio", "torchtext")
        )
        meant = torch_evidence(machine.facts) if is_meant and one.place == "package" else None
    if meant and not any(other.code.targets or other.damage for other in others):
        yield CAUSE.finding(
            Text("`{name}` was built without its CUDA kernels", name=name_of(one)),
            Evidence(Text("it holds no GPU code"), PROBED),
            meant,
            severity="error" if machine.facts.gpus else "warning",
            confidence="likely" if one.place == "repository" else "confirmed",
            help=[
                *(
                    []
                    if is_companion(machine, one)
                    else [
                        Help(
                            Text("many setup scripts need this to compile their kernels"),
                            Setting({"FORCE_CUDA": "1"}),
                        )
                    ]
                ),
                *rebuilding(machine, one),
            ],
        )


@rule("extensions", turn=4)
def without_gpu_code_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _without_gpu_code)
