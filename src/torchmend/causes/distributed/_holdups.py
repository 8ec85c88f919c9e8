"""Why a job stands still, from the flight recorder: the ranks at the root of all the waits."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from torchmend.causes import symptoms
from torchmend.causes.cause import Cause
from torchmend.causes.devices import hardware_fault
from torchmend.causes.distributed import collective_mismatch, nccl_network, nccl_p2p
from torchmend.causes.distributed._waits import Meeting, Waits
from torchmend.model.findings import Check, Confidence, Evidence, Finding, Help, Location
from torchmend.model.flight import Call, Flight, State
from torchmend.model.job import user_frame
from torchmend.model.remedies import driver_errors
from torchmend.model.text import Text, few

_SHOWN = 4  # meetings
_SAME_CALLS = Help(
    Text(
        "make every rank call the same collectives in the same order, with the same sizes and dtypes; look "
        "for a branch on the rank or on the data"
    )
)
_READ_ITS_LOG = Check(
    Text("to see where a rank stopped, read the end of its own log, or run again with its stack watched"),
    "torchmend run -- COMMAND",
)
_KERNEL_LOG = Check(
    Text("look for a failed GPU in the kernel's log on that rank's node"),
    driver_errors("sudo dmesg | grep -i xid"),
)
_ASK_NCCL = Check(Text("to see which link fails, run again with `NCCL_DEBUG=WARN`, and explain the logs"))


class Kind(Enum):
    MISMATCH = auto()
    ABSENT = auto()
    UNSEEN = auto()  # nothing is known of the ranks that are waited for
    STUCK = auto()  # their GPUs do not get through what they have queued
    CIRCLE = auto()
    LINK = auto()


class Holdup(NamedTuple):
    kind: Kind
    findings: tuple[Finding, ...]  # the first, and its rivals


def _who(ranks: Collection[int]) -> str:
    return (
        Text("rank {rank}", rank=min(ranks)) if len(ranks) == 1 else Text("ranks {ranks}", ranks=few(ranks))
    )


def _tensors(call: Call) -> str:
    shapes = ", ".join(str(list(shape)) for shape in call.inputs[:3]) + ", ..." * (len(call.inputs) > 3)
    return f"{call.operator}({' '.join(filter(None, [shapes, *call.dtypes[:3]]))})"


def _union(sets: Iterable[Iterable[int]]) -> set[int]:
    return {rank for ranks in sets for rank in ranks}


class _Account:
    def __init__(self, flight: Flight, waits: Waits) -> None:
        self.flight, self.waits = flight, waits

    def place(self, call: Call) -> str:
        group = call.group.name
        if (purpose := self.waits.purposes.get(group)) not in (None, "", "undefined"):
            group = f"{group} ({purpose})"
        if call.is_p2p:
            return Text("`{operator}` in group {group}", operator=call.operator, group=group)
        return Text(
            "`{operator}` number {number} of group {group}",
            operator=call.operator,
            number=call.number,
            group=group,
        )

    def cite(self, text: str, rank: int) -> Evidence:
        return Evidence(text, self.waits.ranks[rank].path if rank in self.waits.ranks else "")

    def wait(self, meeting: Meeting) -> Evidence:
        names = {"who": _who(meeting.waiting), "place": self.place(meeting.call)}
        if awaited := meeting.absent | meeting.elsewhere or meeting.unseen:
            text = Text("{who}: waiting in {place} for {others}", others=_who(awaited), **names)
        elif meeting.through:
            text = Text(
                "{who}: still in {place}, which {others} finished", others=_who(meeting.through), **names
            )
        else:
            text = Text("{who}: waiting in {place}, which every member has entered", **names)
        return self.cite(text, min(meeting.waiting))

    def last_call(self, rank: int) -> Evidence:
        if rank not in self.waits.ranks:
            reason = self.flight.unreadable.get(rank) or Text("it left no dump")
            return Evidence(Text("rank {rank}: {reason}", rank=rank, reason=reason), "")
        if not (calls := self.waits.ranks[rank].calls):
            return self.cite(Text("rank {rank}: its dump lists no call", rank=rank), rank)
        text = Text(
            "rank {rank}: nothing is pending; its last call was {place}",
            rank=rank,
            place=self.place(calls[-1]),
        )
        return self.cite(text, rank)

    def finding(
        self,
        cause: Cause,
        message: str,
        confidence: Confidence,
        ranks: Collection[int],
        meetings: Sequence[Meeting],
        evidence: Iterable[Evidence] = (),
        *,
        call: Call | None = None,
        notes: Iterable[str] = (),
        help: Iterable[Help] = (),
    ) -> Finding:
        """It points at the dump of the first rank, and at the line that made `call`."""
        waits, call = self.waits, call or meetings[0].call
        seen = [rank for rank in sorted(ranks) if rank in waits.ranks] or [min(meetings[0].waiting)]
        notes = list(notes)
        direct = _union(meeting.waiting for meeting in meetings)
        if further := waits.held_up_by(set(ranks)) - direct:
            notes.insert(0, Text("{who}: held up in turn, through other collectives", who=_who(further)))
        if unnamed := waits.missing - set(ranks):
            notes.append(
                Text("there is no dump of {who}, so a fault there cannot be ruled out", who=_who(unnamed))
            )
        found = cause.finding(
            message,
            *evidence,
            *map(self.wait, meetings[:_SHOWN]),
            confidence=confidence,
            at=[Location(waits.ranks[seen[0]].path)],
            notes=notes,
            help=help,
        )
        return replace(found, ranks=tuple(sorted(ranks)), frame=user_frame(call.frames))


def _odd_ones(meeting: Meeting) -> set[int]:
    """The few. If no call is the commonest, nothing says which side is wrong."""
    most, *rest = meeting.odds
    return _union(rest if len(most) > len(rest[0]) else meeting.odds)


def _mismatch(account: _Account, meetings: list[Meeting]) -> Finding:
    most, *rest = meetings[0].odds
    usual, odd = next(iter(most.values())), next(iter(rest[0].values()))
    names = {
        "who": _who(rest[0]),
        "odd": _tensors(odd),
        "others": _who(most),
        "usual": _tensors(usual),
    }
    if odd.operator != usual.operator and not odd.is_p2p:
        message = Text("the operators differ: {who} called `{odd}`, and {others} called `{usual}`", **names)
    elif odd.dtypes != usual.dtypes:
        message = Text("the dtypes differ: {who} called `{odd}`, and {others} called `{usual}`", **names)
    else:
        message = Text("the sizes differ: {who} called `{odd}`, and {others} called `{usual}`", **names)
    evidence = []
    for calls in meetings[0].odds[:_SHOWN]:
        rank, call = next(iter(calls.items()))
        text = Text("{who}: {place}", who=_who(calls), place=account.place(call))
        if frame := user_frame(call.frames):
            text = Text("{call}, at `{line}`", call=text, line=Location(frame.path, frame.line))
        evidence.append(account.cite(text, rank))
    ranks = _union(map(_odd_ones, meetings))
    found = account.finding(
        collective_mismatch.CAUSE, message, "confirmed", ranks, meetings, call=odd, help=[_SAME_CALLS]
    )
    return replace(found, evidence=tuple(evidence))


def _stuck_in(meeting: Meeting, waits: Waits) -> set[int]:
    """A rank that is only a moment behind holds up nobody, and has not timed out."""
    if (meeting.absent or meeting.elsewhere or meeting.unseen) and not meeting.was_complete:
        return set()
    if meeting.through:
        ranks = set(meeting.waiting)
        is_late = any(call.state is State.TIMED_OUT for call in meeting.waiting.values())
        return ranks if is_late or waits.held_up_by(ranks) else set()
    return meeting.unstarted


def _holding_up(account: _Account) -> Holdup | None:
    """The ranks that are waited for, and wait for nobody."""
    waits = account.waits
    open_ = [one for one in waits.meetings if not one.was_complete]
    absent = _union(one.absent for one in open_)
    unseen = _union(one.unseen for one in open_ if not (one.absent or one.elsewhere))
    stuck = {one: ranks for one in waits.meetings if (ranks := _stuck_in(one, waits))}
    if not (absent or unseen or stuck):
        unseen = _union(one.unseen for one in open_) if not waits.circle() else set()
    if not (ranks := absent | unseen | _union(stuck.values())):
        return None
    meetings = [one for one in waits.meetings if one in stuck or (one.absent | one.unseen) & ranks]
    meetings.sort(key=lambda one: (not one.absent, not one.unseen, bool(one.elsewhere)))
    evidence = [account.last_call(rank) for rank in sorted(absent | unseen)[:_SHOWN]]
    evidence += (
        account.cite(Text("{who}: queued it, and the GPU never began it", who=_who(own)), min(own))
        for one, own in list(stuck.items())[:_SHOWN]
        if not one.through
    )
    names = {"who": _who(ranks), "waiting": _who(waits.held_up_by(ranks) or meetings[0].waiting)}
    cause, notes = collective_mismatch.CAUSE, []
    advice: list[Help] = [_READ_ITS_LOG, _KERNEL_LOG]
    confidence: Confidence = "likely"
    if absent:
        kind, advice = Kind.ABSENT, [_READ_ITS_LOG, *cause.fix]
        message = Text("{who} never entered a collective, which holds up {waiting}", **names)
        notes.append(
            Text("a rank that skipped the call, is stuck in other work or has crashed looks like this")
        )
        if all(call.state is State.OVER for one in meetings for call in one.waiting.values()):
            confidence = "possible"
            notes.append(
                Text("gloo does not record whether a call failed; dumps taken a moment apart look the same")
            )
    elif unseen:
        kind = Kind.UNSEEN
        message = Text("no dump shows {who} in the collective that holds up {waiting}", **names)
        notes.append(Text("a rank that was killed, or that is frozen, writes no dump"))
        if (len(waits.missing) >= len(waits.ranks) and len(unseen) > 1) or unseen & waits.ranks.keys():
            confidence = "possible"
            advice.insert(0, Check(Text("gather the dumps from all the nodes, and explain them together")))
    else:
        kind, cause, confidence = Kind.STUCK, hardware_fault.CAUSE, "possible"
        message = Text("the GPU work of {who} does not finish, which holds up {waiting}", **names)
        notes.append(Text("a kernel that never ends looks the same as a GPU or a link that has failed"))
        advice.reverse()
    if sum(map(bool, (absent, unseen - absent, stuck))) > 1:
        message = Text("all the waits lead to {who}, which holds up {waiting}", **names)
    found = account.finding(cause, message, confidence, ranks, meetings, evidence, notes=notes, help=advice)
    return Holdup(kind, (found,))


def _circle(account: _Account, meetings: list[Meeting]) -> Finding:
    sides = sorted((set(one.waiting) for one in meetings), key=len)
    ranks = sides[0] if len(sides[0]) < len(sides[1]) else _union(sides)
    message = Text(
        "{who} wait for each other in different calls, so none can finish", who=_who(_union(sides))
    )
    call = min(meetings, key=lambda one: len(one.waiting)).call
    return account.finding(
        collective_mismatch.CAUSE, message, "likely", ranks, meetings, call=call, help=[_SAME_CALLS]
    )


def _link(account: _Account, meetings: list[Meeting]) -> Iterator[Finding]:
    ranks = _union(one.waiting for one in meetings)
    message = Text(
        "every member entered {place} with matching arguments, and it does not finish",
        place=account.place(meetings[0].call),
    )
    notes = [Text("that points at the link or at a GPU, unless the job was still running when it was dumped")]
    advice = [_ASK_NCCL, _KERNEL_LOG, symptoms.TRY_CLUSTER]
    yield account.finding(nccl_network.CAUSE, message, "possible", ranks, meetings, notes=notes, help=advice)
    if meetings[0].group.backend != "gloo":
        for cause in (nccl_p2p.CAUSE, hardware_fault.CAUSE):
            rival = account.finding(cause, cause.title, "possible", ranks, meetings[:1], help=cause.fix[:1])
            yield replace(rival, rival=True, notes=())


def holdup(flight: Flight) -> Holdup | None:
    """None if no rank waits for another."""
    if not flight.dumps:
        return None
    waits = Waits(flight)
    account = _Account(flight, waits)
    if odd := [meeting for meeting in waits.meetings if meeting.odds]:
        return Holdup(Kind.MISMATCH, (_mismatch(account, odd),))
    if found := _holding_up(account):
        return found
    if circle := waits.circle():
        return Holdup(Kind.CIRCLE, (_circle(account, circle),))
    if full := [
        one for one in waits.meetings if not (one.absent or one.elsewhere or one.unseen or one.through)
    ]:
        return Holdup(Kind.LINK, tuple(_link(account, full)))
    return None
