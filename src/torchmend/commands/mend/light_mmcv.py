"""mmcv without its compiled operators, which OpenMMLab's toolboxes all import and many models never call."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.installs import Installs
from torchmend.model.findings import Finding
from torchmend.model.mend import State
from torchmend.model.remedies import pip_install
from torchmend.model.text import Text
from torchmend.planning.packages import Mmcv

ABSENT_OPERATORS = "torchmend-absent-mmcv-ops"
_EXT = b'''\
"""Lets `mmcv.ops` be imported where it could not be compiled. Written by `torchmend mend`."""


def get_compiler_version():
    return "n/a"


get_compiling_cuda_version = get_compiler_version


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*args, **kwargs):
        raise NotImplementedError("the operator " + name + " needs an mmcv that is compiled for this torch")

    return refuse
'''


def attempts(
    bench: Bench, installs: Installs, finding: Finding, version: Callable[[], str]
) -> Iterator[Attempt]:
    """`version` gives the release that suits the project, or an empty string."""
    module = finding.details.get("missing_module", "")
    if module == "mmcv" and (wanted := version()):
        install = pip_install(Mmcv(wanted, compiled=False, prebuilt=False).requirement)
        yield installs.attempt(finding.cause, install, is_vouched=True)
    elif module == "mmcv._ext":

        def carry_out() -> State:
            staged = installs.resolver.stage_own(ABSENT_OPERATORS, "mmcv/_ext.py", _EXT)
            return replace(bench.state, packages={**bench.state.packages, **staged})

        text = Text(
            "let `mmcv.ops` be imported without its compiled operators, which raise an error if called"
        )
        yield Attempt(finding.cause, pip_install(ABSENT_OPERATORS), text, module, carry_out)
