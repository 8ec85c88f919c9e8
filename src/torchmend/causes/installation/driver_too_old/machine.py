"""The driver against torch, the GPUs and the extensions' PTX."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._binaries import each_extension, name_of, rebuilding, runs
from torchmend.causes.installation.driver_too_old import CAUSE
from torchmend.causes.on_machine import PROBED, card_evidence, cards_given, gpu_details, in_scope, known_cards
from torchmend.knowledge.cuda import shared_objects, toolkits
from torchmend.model.facts import Trust
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.machine import Extension, Machine
from torchmend.model.text import Text
from torchmend.model.versions import numbers


@rule("driver", turn=1)
def too_old(machine: Machine, case: Case) -> Iterator[Finding]:
    if in_scope(machine) and (lead := CAUSE.inspected(case)):
        # NVIDIA's forward-compatibility package brings a newer libcuda, for data-centre GPUs only.
        probed = None if machine.facts.firm("driver", Trust.GIVEN) else machine.torch
        compat = probed.compat_driver if probed else None
        if compat:
            lead.cite(
                Text("a forward-compatibility libcuda is in reach, which serves data-centre GPUs"), compat
            )
        yield lead.finding(case, "possible" if compat else "confirmed", "warning" if compat else "error")
    else:
        yield from _driver_before_card(machine)


def _driver_before_card(machine: Machine) -> Iterator[Finding]:
    """A driver that lists a GPU knows it, so this needs one of the two to have been given."""
    facts = machine.facts
    if not facts.driver or not (cards_given(machine) or facts.firm("driver", Trust.GIVEN)):
        return
    for arch, gpu in sorted(known_cards(machine).items())[-1:]:
        branch = toolkits.first_driver_branch(arch)
        if branch and numbers(facts.driver)[:1] < (branch,):
            yield CAUSE.finding(
                Text("driver {driver} is older than your {gpu}", driver=facts.driver, gpu=gpu.name),
                card_evidence(machine.facts, gpu),
                Evidence(Text("the driver is {driver}", driver=facts.driver), facts.where("driver")),
                confidence="likely",
                details={"driver": facts.driver, **gpu_details(gpu)},
                help=[Help(Text("update the driver to branch {branch} or later", branch=branch))],
            )


def _ptx_too_new(machine: Machine, one: Extension) -> Iterator[Finding]:
    code, driver = one.code, machine.facts.driver
    kit = toolkits.toolkit(shared_objects.cuda_of_ptx_isa(code.ptx_isa)) if code.ptx_isa else None
    if kit is None or not driver or not numbers(driver) or kit.ptx_loads_on(driver):
        return
    for arch, gpu in known_cards(machine).items():
        if runs(code.targets, arch) and not runs(code.targets, arch, with_ptx=False):
            yield CAUSE.finding(
                Text(
                    "`{name}` has only PTX for your {gpu}, and driver {driver} is too old to compile it",
                    name=name_of(one),
                    gpu=gpu.name,
                    driver=driver,
                ),
                card_evidence(machine.facts, gpu),
                Evidence(
                    Text(
                        "the PTX is from CUDA {cuda}, which needs driver {branch}",
                        cuda=kit.cuda,
                        branch=kit.driver_branch,
                    ),
                    PROBED,
                ),
                confidence="likely",
                help=rebuilding(machine, one),
            )
            return


@rule("extensions", turn=3)
def ptx_too_new_extensions(machine: Machine, case: Case) -> Iterator[Finding]:
    return each_extension(machine, _ptx_too_new)
