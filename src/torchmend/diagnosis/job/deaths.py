"""Findings for a process that ended without an exception: killed, crashed, or gone with an exit code."""

from collections.abc import Sequence
from dataclasses import replace

from torchmend.causes import stacks
from torchmend.causes.in_job import event_finding, origin
from torchmend.causes.memory import host_out_of_memory, shared_memory_too_small
from torchmend.causes.stacks import who
from torchmend.causes.unknown import unexplained
from torchmend.diagnosis.job.failures import Failure
from torchmend.model.findings import Confidence, Evidence, Finding, Help
from torchmend.model.run import Memory
from torchmend.model.text import Text, amount

_MEASURED = Text("measured")
_SMALL_SHM = 256 << 20
_ROOMY_SHM = 2 << 30
_CRASH_HELP = {
    "SIGILL": Help(
        Text("a library was built for instructions that this processor lacks; install another build")
    ),
    "SIGBUS": Help(
        Text("a mapped file may have been cut short or replaced; check the files that this line reads")
    ),
}
_REBUILD = Help(
    Text(
        "if this line calls a compiled extension, rebuild it with this torch and its compiler, and check "
        "that it is given tensors of the device, type and shape that it expects"
    )
)


def _with_kills(finding: Finding, memory: Memory) -> Finding:
    """The kernel counts its kills for memory. A count that stood still leaves only other senders."""
    evidence: list[str] = []
    if memory.limit and memory.least_free is not None:
        evidence.append(
            Text(
                "of {limit} of memory, {free} was free at the lowest",
                limit=amount(memory.limit),
                free=amount(memory.least_free),
            )
        )
    elif memory.limit:
        evidence.append(Text("the job may use {limit} of memory", limit=amount(memory.limit)))
    kills = memory.oom_kills if memory.own_oom_kills is None else memory.own_oom_kills
    ran_low = memory.limit and memory.least_free is not None and memory.least_free < memory.limit / 10
    if kills:
        evidence.insert(
            0, Text("the kernel killed for lack of memory during the run; kills: {kills}", kills=kills)
        )
        finding = replace(finding, confidence="confirmed" if memory.own_oom_kills else "likely")
    elif kills == 0 and finding.confidence != "confirmed" and not ran_low:
        evidence.insert(0, Text("the kernel recorded no kill for lack of memory"))
        note = Text(
            "so the signal came from a program: one that enforces a memory limit, such as earlyoom, "
            "systemd-oomd or Slurm, or a scheduler's time limit, or a person"
        )
        finding = replace(finding, confidence="possible", notes=(note, *finding.notes))
    return replace(finding, evidence=(*finding.evidence, *(Evidence(text, _MEASURED) for text in evidence)))


def _shm_evidence(memory: Memory) -> Evidence:
    text = Text(
        "`/dev/shm` holds {size}, and {free} was free at the lowest",
        size=amount(memory.shm_size or 0),
        free=amount(memory.shm_least_free or 0),
    )
    return Evidence(text, _MEASURED)


def with_memory(finding: Finding, memory: Memory, *, was_killed: bool) -> Finding:
    """Adds what was measured to a finding about memory."""
    if finding.cause == host_out_of_memory.CAUSE.id and was_killed:
        return _with_kills(finding, memory)
    if finding.cause != shared_memory_too_small.CAUSE.id or not memory.shm_size:
        return finding
    if (memory.shm_least_free or 0) < memory.shm_size / 50:
        finding = replace(finding, confidence="confirmed")
    elif memory.shm_size <= _SMALL_SHM and finding.confidence == "possible":
        finding = replace(finding, confidence="likely")
    return replace(finding, evidence=(*finding.evidence, _shm_evidence(memory)))


def death_finding(failures: Sequence[Failure], memory: Memory, root: str | None) -> Finding:
    """`failures` are of one kind, the first first."""
    first, events = failures[0], [one.event for one in failures]
    name = who(events)
    if stacks.is_loader_worker(first.event.frames) and first.event.rank is not None:
        name = Text("a DataLoader worker of {who}", who=name)
    elif stacks.is_loader_worker(first.event.frames):
        name = Text("a DataLoader worker")
    cause, advice = unexplained.CAUSE, []
    ruled_out: list[Evidence] = []
    if first.signal == "SIGKILL":
        cause = host_out_of_memory.CAUSE
        message = Text("{who}: killed with signal 9, as happens when the machine's memory runs out", who=name)
    elif first.signal == "SIGBUS" and (memory.shm_least_free or 0) < _ROOMY_SHM:
        cause = shared_memory_too_small.CAUSE
        message = Text("{who}: a bus error, as happens when `/dev/shm` is full", who=name)
    elif first.signal:
        message = Text("{who}: a crash in native code, with {signal}", who=name, signal=first.signal)
        advice = [_CRASH_HELP.get(first.signal, _REBUILD)]
        ruled_out = [Evidence(Text("a kill for lack of memory, which is signal 9"), origin(first.event))]
        ruled_out += [_shm_evidence(memory)] if first.signal == "SIGBUS" else []
    else:
        message = Text("{who}: exit status {code}, with no exception", who=name, code=first.code)
        advice = [Help(Text("read the last lines that it printed, and look for a call of `exit` there"))]
    evidence = []
    if first.event.frames:
        stack = stacks.stack_line(first.event.frames, root)
        crashed = first.event.kind == "crash"
        evidence = [
            Text("its Python stack: `{stack}`", stack=stack)
            if crashed
            else Text("last seen at `{stack}`", stack=stack)
        ]
    confidence: Confidence = "likely" if first.signal == "SIGKILL" else "possible"
    found = event_finding(cause, events, message, *evidence, root=root, confidence=confidence, help=advice)
    return replace(found, ruled_out=tuple(ruled_out))
