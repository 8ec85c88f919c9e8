"""The installed packages that have moved past torch or its companions."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation.dependency_too_new import CAUSE
from torchmend.causes.on_machine import installed
from torchmend.knowledge import libraries
from torchmend.knowledge.cuda import builds
from torchmend.model.findings import Finding, Help, Location
from torchmend.model.machine import Machine
from torchmend.model.remedies import Install, pip_install
from torchmend.model.text import Text
from torchmend.model.versions import numbers


@rule("packages", turn=1)
def names_removed(machine: Machine, case: Case) -> Iterator[Finding]:
    packages = machine.facts.packages
    for use in machine.uses:
        row = libraries.change_named(use.api)
        if row is None or row.package not in packages:
            continue
        version = packages[row.package]
        if not row.is_missing_from(version):
            continue
        # torch imports these two modules only on demand, so they matter only where they will be used.
        if use.api == "distutils.version" and "tensorboard" not in packages:
            continue
        to_build = machine.repository is not None and bool(machine.repository.cuda_sources)
        at_import = use.user != "torch" or (to_build and use.api == "pkg_resources.packaging")
        yield CAUSE.finding(
            Text(
                "{user} needs `{api}`, which {package} {version} no longer has",
                user=use.user,
                api=use.api,
                package=row.package,
                version=version,
            ),
            installed(machine, row.package, version),
            severity="error" if at_import else "warning",
            confidence="confirmed" if at_import else "likely",
            details={
                "package": row.package,
                "version": version,
                "name": use.api,
                "requirement": row.requirement,
            },
            at=[Location(use.path, use.line)],
            help=[
                Help(
                    Text("go back to a {package} that has it", package=row.package),
                    pip_install(row.requirement),
                )
            ],
        )


@rule("packages", turn=2)
def too_new_for_torch(machine: Machine, case: Case) -> Iterator[Finding]:
    facts = machine.facts
    torch, numpy, mkl = facts.torch or "", facts.packages.get("numpy", ""), facts.packages.get("mkl", "")
    official = bool(builds.of_release(torch))  # a build of one's own may use any NumPy
    if numbers(torch) and builds.needs_numpy_1(torch, facts.system) and numbers(numpy) >= (2,):
        yield CAUSE.finding(
            Text(
                "torch {torch} was built for NumPy 1, and cannot exchange arrays with NumPy {numpy}",
                torch=facts.torch,
                numpy=numpy,
            ),
            installed(machine, "numpy", numpy),
            details={"package": "numpy", "version": numpy, "requirement": "numpy<2"},
            confidence="confirmed" if official else "likely",
            help=[Help(Text("go back to NumPy 1"), pip_install("numpy<2"))],
        )
    if machine.torch and machine.torch.lacks_mkl_symbol and mkl:
        yield CAUSE.finding(
            Text("torch needs `iJIT_NotifyEvent`, which MKL {mkl} no longer has", mkl=mkl),
            installed(machine, "mkl", mkl),
            details={"package": "mkl", "version": mkl, "requirement": builds.CONDA_MKL},
            help=[
                Help(
                    Text("go back to a {package} that has it", package="MKL"),
                    Install(conda=(builds.CONDA_MKL,)),
                )
            ],
        )
