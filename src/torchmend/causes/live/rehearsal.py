"""The verdict on a rehearsal: what failed, what could not be run, and how full the cards got."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torchmend.causes.live import refusals, traces, values
from torchmend.causes.live.common import event_finding, location, origin
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.job import JobEvent
from torchmend.model.rehearsal import ALLOWANCE, USES, Ending, Peak, VirtualCard
from torchmend.model.text import Text, amount, shorten

# A crash with one of these causes is the host's, or comes from code that went round the virtual cards.
_NOT_THE_SCRIPTS = {
    "cpu-only-torch",
    "driver-unavailable",
    "driver-too-old",
    "nccl-unavailable",
    "host-out-of-memory",
    "shared-memory-too-small",
}
_REAL_CUDA = re.compile(
    r"module 'torch\._C[\w.]*' has no attribute '_(?:cuda|accel|nccl|cudnn)|name '_cuda_\w+' from|"
    r"dummy base class|linked with support for cuda|"
    r"without ATen_cuda library|from the 'CUDA' backend|NVML|NVIDIA driver|compiled with(?:out)? CUDA|"
    r"access accelerator device when none|Storage device not recognized: cuda|(?:pynvml|ml-py) does not seem",
)
_AFTER_ANOTHER = re.compile(
    r"Connection (?:closed|reset) by peer|ChildFailedError|Process\w+Exception|CalledProcessError|"
    r"exited unexpectedly|Broken pipe|-- Process \d+ terminated with"
)
_LOST_PEER = re.compile(r"Connection (?:closed|reset) by peer")
_KILLED = Text("the command was killed, most likely for this machine's memory; try `--shapes-only`")
_TIGHT = 0.9
_LIMITS = {
    "extension": Text("`{operator}` is compiled for CUDA and has no stand-in, so it cannot run here"),
    "kernel": Text("this torch has no CPU kernel for `{operator}` with these arguments"),
    "collective": Text("gloo, which stands in for NCCL, cannot do `{operator}`"),
    "graph": Text("`{operator}` needs a real card"),
    "host-memory": Text("this machine has too little memory for `{operator}`; try `--shapes-only`"),
    "upload": Text(
        "`{operator}` would change something on a server, and a rehearsal sends nothing of the kind"
    ),
    "own-fault": Text(
        "torchmend's own virtual GPUs failed with `{operator}`; this is a fault in torchmend and not in "
        "the script, so please report it"
    ),
}


class Verdict:
    """`diagnose` gives the findings for the text of an ordinary traceback."""

    def __init__(
        self,
        ending: Ending,
        cards: Sequence[VirtualCard],
        root: str,
        diagnose: Callable[[str], Sequence[Finding]],
    ) -> None:
        ending = traces.up_to_our_fault(ending)
        self._ending, self._cards, self._root, self._diagnose = ending, cards, root, diagnose
        self.of: dict[str, list[JobEvent]] = defaultdict(list)
        for event in ending.events:
            self.of[event.kind].append(event)
        made = {event.process: 0 for event in self.of["joined"]}
        made |= {event.process: event.values["count"] for event in self.of["step"]}
        self.steps: int = min(made.values(), default=0)
        self._never_stepped = bool(self.of["optimizer"]) and not (self.of["step"] or self.of["backward"])
        self._deaths = list(self._unwanted_deaths())
        self.went_well = (
            (ending.how == "stopped" or (ending.how == "exited" and ending.status == 0))
            and not self._hid_a_crash()
            and not self._deaths
        )
        self.unfinished: str | None = None
        self.peaks = self._peaks()
        errors = [*self._shared_cards(), *self._fatal()]
        if not errors:
            self.unfinished = traces.obstacle(ending, self._first_crash(), self.went_well)
            errors = [] if self.unfinished else list(self._native_crash()) or list(self._crash())
        if not errors and not self.unfinished:
            self.unfinished = self._limit() or self._silence()
            errors = [] if self.unfinished else list(self._last_resort())
        if not errors and not self.unfinished and self._never_stepped:
            self.unfinished = Text(
                "the script made an optimiser and ended before its first step; look for an empty dataset, "
                "a finished checkpoint, or an error that it caught"
            )
        seen = {finding.cause for finding in errors}
        self.findings = [*errors, *(one for one in self._warnings() if one.cause not in seen)]

    def _hid_a_crash(self) -> bool:
        """`| tee`, a script's last line and a parent that ignores its child all lose the status."""
        users = {event.process for event in self.of["card-used"]}
        return any(
            (one.process in users or not users) and (one.values["where"] != "thread" or self._never_stepped)
            for one in self.of["crash"]
        )

    def _unwanted_deaths(self) -> Iterator[JobEvent]:
        """A probe may answer by its status, and a pool ends its workers. One that trains has no excuse."""
        users = {event.process for event in self.of["card-used"]}
        trainers = {event.process for kind in ("step", "backward", "joined") for event in self.of[kind]}
        dismissed = {event.values["target"] for event in self.of["signalled"]}
        for event in self.of["died"]:
            if "status" in event.values:
                if event.process in users or not users:
                    yield event
            elif event.values["signal"] or event.process in trainers or event.pid not in dismissed:
                yield event

    def _native_crash(self) -> Iterator[Finding]:
        """It comes before the exceptions of the launcher and the ranks that it took with it."""
        crashes = sorted((one for one in self._deaths if one.values.get("signal")), key=lambda one: one.time)
        first = self._first_crash()
        is_after = (
            first
            and crashes
            and first.time < crashes[0].time
            and not _AFTER_ANOTHER.search(first.values["headline"][:300])
        )
        if crashes and not is_after and not any(one.values["fatal"] for one in self.of["cannot-rehearse"]):
            yield traces.native_crash(crashes, self._root)

    def _first_crash(self) -> JobEvent | None:
        return min(
            self.of["crash"],
            key=lambda one: (
                bool(_AFTER_ANOTHER.search(one.values["headline"][:300])),
                one.values["where"] == "thread",
                one.time,
            ),
            default=None,
        )

    def _faults(self, events: Sequence[JobEvent]) -> Iterator[Finding]:
        for kind in dict.fromkeys(event.kind for event in events):
            # A worker's error is reported again by the process that waited for it, with the way there.
            same = sorted((one for one in events if one.kind == kind), key=lambda one: not one.user_frame)
            if kind in values.KINDS:
                yield from values.value_findings(same, self._root)
            elif kind in refusals.KINDS:
                yield refusals.refusal_finding(same, self._cards, self._root)

    def _fatal(self) -> Iterator[Finding]:
        events = self._ending.events
        return self._faults(
            [one for one in events if one.values.get("fatal") or one.values.get("measured_on")]
        )

    def _caught(self) -> list[JobEvent]:
        return [
            one
            for one in self._ending.events
            if one.values.get("fatal") is False and one.kind in refusals.KINDS
        ]

    def _shared_cards(self) -> Iterator[Finding]:
        claims: dict[tuple[str, int], dict[int | None, JobEvent]] = defaultdict(dict)
        for event in self.of["rank-card"]:
            claims[event.values["group"], event.values["card"]].setdefault(event.rank, event)
        for (_, card), ranks in claims.items():
            if len(ranks) > 1:
                message = Text(
                    "{count} ranks use GPU {card}, which NCCL refuses", count=len(ranks), card=card
                )
                yield event_finding("duplicate-gpu-rank", list(ranks.values()), message, root=self._root)
                return

    def _place(self, event: JobEvent, reason: str) -> str:
        place = location(event.user_frame, self._root)
        return Text("at {place}, {reason}", place=place, reason=reason) if place else reason

    def _crash(self) -> Iterator[Finding]:
        first = self._first_crash()
        if self.went_well or not first or any(one.values["fatal"] for one in self.of["cannot-rehearse"]):
            return
        headline = first.values["headline"]
        is_consequence = _AFTER_ANOTHER.search(headline[:300])
        told = "\n".join(one.values["headline"] for one in self.of["crash"]) if is_consequence else headline
        if re.search(r"SIGKILL|signal: Killed", told):  # as a launcher or a loader reports it
            self.unfinished = _KILLED
            return
        if _LOST_PEER.search(headline) and is_consequence and (left := self._left_early(first)):
            yield left
            return
        if headline.endswith("No module named 'torch'"):
            self.unfinished = Text("the command's Python has no torch; a build for the CPU is enough")
            return
        found = [one for one in self._diagnose(first.values["traceback"]) if one.severity == "error"]
        last_line = shorten(headline.splitlines()[-1] if "Original Traceback" in headline else headline, 200)
        if _REAL_CUDA.search(headline) or (found and found[0].cause in _NOT_THE_SCRIPTS):
            reason = Text("the script needs what this machine cannot imitate: `{error}`", error=last_line)
            self.unfinished = self._place(first, reason)
            return
        same = [one for one in self.of["crash"] if one.values["headline"] == headline and one is not first]
        message = Text("the run failed, and no known cause fits")
        placed = event_finding("unexplained", [first, *same], message, last_line, root=self._root)
        found = [one for one in found if one.cause != "unexplained"]
        for finding in found or [
            replace(
                placed, confidence="possible", help=(Help(Text("start from this error, which came first")),)
            )
        ]:
            cited = (Evidence(one.text, origin(first)) for one in finding.evidence)
            yield replace(
                finding,
                **{
                    name: getattr(placed, name)
                    for name in ("location", "excerpt", "related", "ranks", "frame")
                },
                evidence=tuple(dict.fromkeys((*placed.evidence, *cited))),
            )

    def _left_early(self, waiter: JobEvent) -> Finding | None:
        """A rank that ran to its end breaks the connection of one that has more to exchange."""
        crashed = {one.process for one in self.of["crash"]}
        for event in self.of["ended"]:
            if event.process not in crashed:
                message = Text(
                    "rank {left} came to its end while rank {waiter} waited for it in a collective",
                    left=event.values["as_rank"],
                    waiter=waiter.rank,
                )
                return event_finding("collective-mismatch", [waiter], message, root=self._root)
        return None

    def _limit(self) -> str | None:
        for event in self.of["hook-failed"]:
            return Text(
                "the virtual GPUs could not be set up in this torch: `{error}`", error=event.values["error"]
            )
        for event in sorted(self.of["cannot-rehearse"], key=lambda one: not one.values["fatal"]):
            reason = Text(_LIMITS[event.values["reason"]].template, operator=event.values["operator"])
            return self._place(event, reason)
        return None

    def _silence(self) -> str | None:
        """Why a run with no error of its own still proves nothing."""
        how, status = self._ending.how, self._ending.status
        if how == "timed-out" and (self.steps or not self._caught()):
            return Text("the time ran out; raise `--timeout`, lower the batch size or try `--shapes-only`")
        if how == "stalled":
            return Text(
                "the ranks wait for one another without end; `torchmend run` names the one that is late"
            )
        if status in (-9, 137):
            return _KILLED
        if not status and any("signal" in one.values for one in self._deaths):
            return Text(
                "a process of the command was ended by a signal, as when this machine's memory runs out; "
                "try `--shapes-only`"
            )
        if not self.of["virtual"]:
            if status:
                return Text("the command ended with status {status} before it imported torch", status=status)
            return Text(
                "no process of the command imported torch with the virtual GPUs; `python -S`, a container "
                "or a job for a scheduler leaves them out"
            )
        if self.went_well and not self.of["card-used"] and not self._caught():
            return Text("the command put no tensor on a GPU")
        return None

    def _last_resort(self) -> Iterator[Finding]:
        """The script caught every error, or left without a traceback."""
        caught = self._caught()
        was_a_probe = self.went_well and self.of["card-used"] and len(caught) == 1
        if caught and not self.steps and not was_a_probe:
            note = Text("the script caught this error, and made no step after it")
            for finding in self._faults(caught[-1:]):
                yield replace(finding, confidence="likely", notes=(note, *finding.notes))
        elif not self.went_well:
            hidden = (one.values["status"] for one in self._deaths if "status" in one.values)
            yield Finding(
                cause="unexplained",
                severity="error",
                confidence="possible",
                message=Text(
                    "the command ended with status {status}, and no traceback",
                    status=self._ending.status or next(hidden, 0),
                ),
                location=None,
                help=(Help(Text("read the command's own last lines, above")),),
            )

    def _peaks(self) -> tuple[Peak, ...] | None:
        if not any(event.values["tier"] == "full" for event in self.of["virtual"]):
            return None
        latest = {event.process: event.values["peaks"] for event in self.of["memory"]}
        return tuple(
            Peak(
                card,
                tuple(sum(peaks.get(str(at), {}).get(use, 0) for peaks in latest.values()) for use in USES),
            )
            for at, card in enumerate(self._cards)
        )

    def _warnings(self) -> Iterator[Finding]:
        note = Text("the script caught this error and went on")
        for finding in self._faults(self._caught()):
            yield replace(finding, severity="warning", notes=(note, *finding.notes))
        if events := self.of["extension-absent"]:
            names = ", ".join(dict.fromkeys(event.values["module"] for event in events))
            message = Text("`{name}` is not built here, and the real run needs it", name=names)
            yield event_finding("extension-not-built", events, message, root=self._root, severity="warning")
        if events := self.of["slow-bfloat16"]:
            gpu = self._cards[events[0].values["card"]].gpu
            message = Text(
                "your {gpu} has no bfloat16 hardware: this is emulated slowly, or refused", gpu=gpu.name
            )
            yield event_finding("unsupported-precision", events, message, root=self._root, severity="warning")
        for number, peak in enumerate(self.peaks or ()):
            if peak.card.memory and peak.total > _TIGHT * (peak.card.memory - ALLOWANCE):
                yield Finding(
                    cause="gpu-out-of-memory",
                    severity="warning",
                    confidence="possible",
                    message=Text(
                        "tensors take {peak} of the {memory} of GPU {number}, which leaves little for "
                        "workspaces and fragmentation",
                        peak=amount(peak.total),
                        memory=amount(peak.card.memory),
                        number=number,
                    ),
                    location=None,
                )
                return

    def notes(self) -> Iterator[str]:
        """What was replaced, made up or not seen."""

        def listed(kind: str, field: str) -> str:
            return ", ".join(dict.fromkeys(str(event.values[field]) for event in self.of[kind]))

        if self.of["virtual"] and self.peaks is None:
            yield Text(
                "with torch {torch}, older than 2.3, the rehearsal cannot see inside operators or the "
                "backward pass: it counts no memory, and runs autocast in float32 and SyncBatchNorm on each "
                "rank alone",
                torch=listed("virtual", "torch"),
            )
        if self.of["stand-in"]:
            yield Text(
                "a portable stand-in ran in place of `{operators}`, whose own kernels were not tried",
                operators=listed("stand-in", "operator"),
            )
        if made_up := self.of["made-up"]:
            places = dict.fromkeys(
                str(location(one.user_frame, self._root)) for one in made_up if one.user_frame
            )
            yield Text(
                "values were made up for `{operators}` ({places}), so branches and sizes that depend on them "
                "may differ on a card",
                operators=listed("made-up", "operator"),
                places=", ".join(list(places)[:5]),
            )
        if self.of["switched-off"]:
            yield Text(
                "switched off for the rehearsal: {services}", services=listed("switched-off", "service")
            )
        if any(event.values["idle"] for event in self.of["done"]):
            yield Text(
                "one of the script's optimisers made no step; if its turn comes later, raise `--steps`"
            )
        for event in self.of["crash"][:1] if self.went_well else ():
            reason = Text(
                "a thread or helper process died of `{error}`", error=shorten(event.values["headline"], 200)
            )
            yield self._place(event, reason)
