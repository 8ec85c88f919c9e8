"""Do these nodes agree and reach each other?"""

import os
import time
from contextlib import suppress
from dataclasses import replace

import psutil

from torchmend.commands.diagnosing import report_on
from torchmend.commands.given import given_facts
from torchmend.evidence.machine import privacy
from torchmend.evidence.machine.interpreter import find_interpreter, program_of
from torchmend.launch.roll_call import roll_call
from torchmend.launch.seat import seat_in
from torchmend.model.cluster import Cluster, ClusterReport, Member
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.observations import Observations

_OWN_START = 5  # seconds; a process that is older than this was not started for the test


def _facts(member: Member) -> Facts:
    with suppress(InputError):  # a version of an unknown form
        facts = given_facts(
            gpus=[member.card_name] * member.cards if member.card_name else [],
            driver=member.driver_version,
            python_version=member.python,
            torch=member.torch,
        )
        origins = {name: replace(origin, where=member.host) for name, origin in facts.origins.items()}
        return replace(facts, torch_cuda=member.cuda, origins=origins)
    return Facts()


def cluster(
    *, python: str | None = None, backend: str | None = None, port: int | None = None, timeout: float = 120
) -> ClusterReport | None:
    """Plays this process's part. Only rank 0 gets a report, and a node that cannot reach it."""
    start = max(psutil.Process().create_time(), time.time() - _OWN_START)
    seat = seat_in(os.environ, port)
    if seat.world == 1:  # with others waiting, a wrong name is a finding that they should hear of
        find_interpreter(python)
    gathered = roll_call(seat, program_of(python), backend, min(start, time.time()), timeout)
    if not gathered.members or (gathered.unreachable and seat.local_rank):
        return None
    facts = {one.rank: _facts(one) for one in gathered.members if one.failed}
    whole = Cluster(seat, gathered, facts)
    report = report_on(Observations(given=_facts(gathered.members[0]), cluster=whole))
    hosts = {one.host for one in gathered.members} | {seat.host, *seat.nodes}
    return ClusterReport(
        facts=report.facts,
        findings=report.findings,
        notes=report.notes,
        private_names=(*privacy.private_names(), *sorted(hosts)),
        checked=report.checked,
        cluster=whole,
    )
