"""Why a job stands still, from the stacks of all its processes at one moment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes import stacks
from torchmend.causes.cause import Cause
from torchmend.causes.distributed import collective_mismatch, nccl_network, nccl_p2p, rendezvous_unreachable
from torchmend.causes.in_job import event_finding, location
from torchmend.causes.stacks import collective_in, where, who
from torchmend.causes.unknown import unexplained
from torchmend.model.findings import Check, Confidence, Evidence, Finding, Help
from torchmend.model.run import Process
from torchmend.model.text import Text, spans

_SHOWN = 6  # groups of stacks
_IDLE = 0.1  # of a core
_AT_THE_END = ("barrier", stacks.LEAVING)
_POINT_TO_POINT = {"send", "recv", "wait", "batch_isend_irecv"}
_MAY_BE_SLOW = Text(
    "a rank that is only slow looks the same; if that work should take this long, nothing is wrong"
)
_WAIT_LONGER = Help(Text("if the pause is expected, raise `--hang-timeout`"))
_STALE_LOCK = Help(
    Text("an interrupted build leaves a file called `lock` under `~/.cache/torch_extensions`; delete it")
)
_NO_WORKERS = Check(Text("to see whether the dataset or its workers are at fault, run with `num_workers=0`"))


def _grouped(processes: Sequence[Process]) -> list[list[Process]]:
    """By stack, the largest group first."""
    groups: dict[object, list[Process]] = {}
    for one in sorted(processes, key=lambda one: (one.event.rank is None, one.event.rank)):
        frames = [frame for frame in one.event.frames if frame.is_user] or one.event.frames
        own = tuple((frame.function, frame.line) for frame in frames)
        groups.setdefault((own, collective_in(one.event.frames), one.data.ended), []).append(one)
    return sorted(groups.values(), key=len, reverse=True)


def _is_counted(one: Process) -> bool:
    """The counts of a process that failed in mid-stride are a moment old."""
    return one.event.kind in ("pulse", "stalled")


def _stacks(processes: Sequence[Process], root: str | None) -> Iterator[Evidence]:
    for group in _grouped(processes)[:_SHOWN]:
        first, name = group[0], who(one.event for one in group)
        steps = Text("steps made: {steps}", steps=spans(one.data.steps for one in group))
        steps = steps if _is_counted(first) else Text("as it failed")
        if first.data.ended:
            yield Evidence(Text("{who}: ended", who=name), steps)
        elif first.event.frames:
            stack = stacks.stack_line(first.event.frames, root)
            yield Evidence(Text("{who}: `{stack}`", who=name, stack=stack), steps if first.data.torch else "")
        else:
            yield Evidence(Text("{who}: no stack could be taken", who=name), steps)


class _Scene:
    def __init__(self, processes: Sequence[Process], root: str | None) -> None:
        self.root, self.everyone = root, stacks.workers_of(processes)
        # Of a rank that was restarted, or whose children inherited its number, the newest with a group.
        ranked = [one for one in self.everyone if one.event.rank is not None and one.data.torch]
        ranked.sort(key=lambda one: (not one.data.ended, bool(one.data.world), one.data.started_at))
        self.ranks = list({one.event.rank: one for one in ranked}.values())
        self.ranks.sort(key=lambda one: one.event.rank or 0)
        counts = {one.data.entered for one in self.ranks if not one.data.left}  # whose count is old
        self._fewest = None if None in counts or len(counts) < 2 else min(count or 0 for count in counts)
        self.waiting = [one for one in self.ranks if self.awaited(one)]
        self.absent = [one for one in self.ranks if not self.awaited(one)]

    def awaited(self, one: Process) -> str | None:
        """NCCL only queues a collective, so a rank that has begun more than another waits wherever it is."""
        if one.data.ended:
            return None
        call = collective_in(one.event.frames)
        if call == stacks.BACKWARD and (not one.data.world or one.data.entered == self._fewest is not None):
            return None
        is_ahead = self._fewest is not None and one.data.entered != self._fewest
        return call or ("collective" if is_ahead and one.data.backend != "gloo" else None)

    @property
    def is_sure(self) -> bool:
        """Whether the ranks do wait. A `backward` that uses the processor or a GPU may be a long one."""
        return not any(
            self.awaited(one) == "collective"
            or (
                self.awaited(one) == stacks.BACKWARD
                and _is_counted(one)
                and (one.data.busy > _IDLE or one.data.cuda)
            )
            for one in self.waiting
        )

    def finding(
        self, cause: Cause, named: Sequence[Process], message: str, confidence: Confidence, *notes: str
    ) -> Finding:
        events = [one.event for one in named]
        found = event_finding(cause, events, message, root=self.root, confidence=confidence, notes=notes)
        shown = [*self.ranks, *(one for one in self.everyone if one.event.rank is None and one.event.frames)]
        return replace(found, evidence=tuple(_stacks(shown, self.root)))

    def meeting(self, group: Sequence[Process]) -> str:
        call, place = self.awaited(group[0]), where(group[0].event, self.root)
        if call == "collective":
            return Text("a collective begun before {place}", place=place)
        return Text("`{call}` at {place}", call=call, place=place)


def _with_meeting(finding: Finding, waiting: Process, root: str | None) -> Finding:
    place = location(waiting.event.user_frame, root)
    if finding.location is None:
        frame = waiting.event.user_frame
        return replace(finding, location=place, excerpt=frame.code or None if frame else None)
    return replace(finding, related=(*([place] if place else []), *finding.related))


def _absent(scene: _Scene) -> Finding:
    waiting = _grouped(scene.waiting)[0]
    names = {"waiting": who(one.event for one in waiting), "meeting": scene.meeting(waiting)}
    if gone := [one for one in scene.absent if one.data.ended]:
        message = Text(
            "{who} ended without reaching {meeting}, which holds up {waiting}",
            who=who(one.event for one in gone),
            **names,
        )
        found = scene.finding(
            collective_mismatch.CAUSE, gone, message, "confirmed" if scene.is_sure else "likely"
        )
        return _with_meeting(found, waiting[0], scene.root)
    absent = [one for group in _grouped(scene.absent) for one in group]
    first = absent[0]
    message = Text(
        "{who} at {place} has not reached {meeting}, which holds up {waiting}",
        who=who(one.event for one in absent),
        place=where(first.event, scene.root),
        **names,
    )
    notes: list[str] = [_MAY_BE_SLOW]
    is_working = first.data.busy > _IDLE or not first.event.frames
    if is_saving := stacks.is_saving(first.event.frames):
        notes.insert(0, Text("that rank seems to be saving, which can take long on a network disk"))
    elif stacks.awaits_data(first.event.frames):
        notes.insert(0, Text("that rank is waiting for its DataLoader"))
    elif first.data.busy > _IDLE:
        notes.insert(0, Text("that rank is still computing"))
    confidence: Confidence = "possible" if is_saving or is_working else "likely"
    found = scene.finding(collective_mismatch.CAUSE, absent, message, confidence, *notes)
    return _with_meeting(replace(found, help=(*found.help, _WAIT_LONGER)), waiting[0], scene.root)


def _disagreeing(scene: _Scene, groups: list[list[Process]]) -> Finding:
    """The odd ones are the few. Of as many, those who have gone ahead: they skipped what the rest wait in."""

    def oddness(group: list[Process]) -> tuple[object, ...]:
        lines = [frame.line or 0 for frame in group[0].event.frames if frame.is_user]
        call = scene.awaited(group[0])
        steps = group[0].data.steps if all(map(_is_counted, scene.waiting)) else 0
        return -len(group), call in _AT_THE_END, steps, call != stacks.BACKWARD, lines

    most, *rest = sorted(groups, key=oddness)
    odd = [one for group in reversed(rest) for one in group]
    message = Text(
        "{who} went to {other}, and not to {meeting}, which holds up {waiting}",
        who=who(one.event for one in rest[-1]),
        other=scene.meeting(rest[-1]),
        meeting=scene.meeting(most),
        waiting=who(one.event for one in most),
    )
    calls = {scene.awaited(one) for one in scene.waiting}
    is_proof = len(calls) > 1 and not calls & _POINT_TO_POINT and scene.is_sure
    confidence: Confidence = "confirmed" if is_proof else "likely" if len(calls) > 1 else "possible"
    return _with_meeting(
        scene.finding(collective_mismatch.CAUSE, odd, message, confidence), most[0], scene.root
    )


def _together(scene: _Scene) -> list[Finding]:
    """Every rank that can be seen waits at one line."""
    ranks, meeting = scene.waiting, scene.meeting(scene.waiting)
    world = max(one.data.world or 0 for one in ranks)
    if scene.awaited(ranks[0]) == stacks.JOINING:
        message = Text(
            "{who}: still waiting in {meeting} for the rest",
            who=who(one.event for one in ranks),
            meeting=meeting,
        )
        return [scene.finding(rendezvous_unreachable.CAUSE, ranks, message, "likely")]
    if unseen := set(range(min(world, 1 << 20))) - {one.event.rank or 0 for one in ranks}:
        message = Text(
            "the ranks that can be seen wait in {meeting}; look at ranks {unseen}",
            meeting=meeting,
            unseen=spans(unseen),
        )
        note = Text(
            "to see the ranks of all the nodes, give `torchmend explain` the run folders of all of them"
        )
        return [replace(scene.finding(collective_mismatch.CAUSE, ranks, message, "possible", note), ranks=())]
    message = Text("every rank waits in {meeting}, and it does not finish", meeting=meeting)
    causes = [collective_mismatch.CAUSE]
    if len({one.event.host for one in ranks}) > 1:
        causes.append(nccl_network.CAUSE)
    elif ranks[0].data.backend != "gloo":
        causes.append(nccl_p2p.CAUSE)
    in_step = len({(one.data.steps, one.data.entered) for one in ranks}) == 1
    if in_step and not any(one.data.steps for one in ranks):  # the link has yet to carry anything
        causes.reverse()
    return [
        replace(scene.finding(cause, ranks, message, "possible"), rival=at > 0)
        for at, cause in enumerate(causes)
    ]


def _alone(scene: _Scene, seconds: float) -> Finding:
    living = [one for one in scene.everyone if not one.data.ended and one.event.frames]
    if not living:
        message = Text("the job has made no progress for {seconds} s", seconds=round(seconds))
        note = Text("no Python stack could be taken, so only the output was watched")
        return unexplained.CAUSE.finding(message, confidence="possible", notes=[note], help=[_WAIT_LONGER])
    # A worker that is inside the dataset holds up the process that waits for it. An idle one does not.
    fetching = [one for one in living if any(frame.function == "fetch" for frame in one.event.frames)]
    stuck = _grouped(fetching or [one for one in living if one.data.torch] or living)[-1]
    first = stuck[0].event
    message = Text(
        "the job has made no progress for {seconds} s, with {who} at {place}",
        seconds=round(seconds),
        who=who(one.event for one in stuck),
        place=where(first, scene.root),
    )
    advice = [_WAIT_LONGER]
    if "file_baton" in first.frames[-1].path:
        advice.insert(0, _STALE_LOCK)
    elif stacks.awaits_data(first.frames):
        advice.insert(0, _NO_WORKERS)
    notes = [Text("it is still computing, so it may only be slow")] if stuck[0].data.busy > _IDLE else []
    return replace(scene.finding(unexplained.CAUSE, stuck, message, "possible", *notes), help=tuple(advice))


def among_ranks(processes: Sequence[Process], root: str | None) -> list[Finding]:
    """Empty unless some rank waits for another."""
    scene = _Scene(processes, root)
    if not scene.waiting or max(one.data.world or 2 for one in scene.waiting) < 2:
        return []
    if scene.absent:
        found = _absent(scene)
        if scene.awaited(scene.waiting[0]) == stacks.JOINING:
            return [replace(found, help=(_WAIT_LONGER,), confidence="possible")]
        return [found]
    groups = _grouped(scene.waiting)
    return [_disagreeing(scene, groups)] if len(groups) > 1 else _together(scene)


def hang_findings(processes: Sequence[Process], seconds: float, root: str | None) -> list[Finding]:
    if not (found := among_ranks(processes, root)):
        return [_alone(_Scene(processes, root), seconds)]
    silence = Evidence(
        Text("no output, step or collective for {seconds} s", seconds=round(seconds)), Text("watched")
    )
    return [replace(one, evidence=(silence, *one.evidence)) for one in found]
