"""The verdict on a rehearsal: what failed, what could not be run, and how full the GPUs got."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.cause import Trait
from torchmend.causes.distributed import collective_mismatch
from torchmend.causes.guard import Guard
from torchmend.causes.in_job import event_finding, location, origin
from torchmend.causes.unknown import unexplained
from torchmend.diagnosis import foresight
from torchmend.diagnosis.job import learning, traces
from torchmend.diagnosis.job.events import described
from torchmend.diagnosis.job.foreseen import still_to_come
from torchmend.model.findings import UNEXPLAINED, Evidence, Finding, Help, Report, errors_first
from torchmend.model.job import JobEvent, error_of
from torchmend.model.observations import Observations
from torchmend.model.rehearsal import Rehearsal
from torchmend.model.text import Text, shorten, some

_REAL_CUDA = re.compile(
    r"module 'torch\._C[\w.]*' has no attribute '_(?:cuda|accel|nccl|cudnn)|name '_cuda_\w+' from|"
    r"dummy base class|linked with support for cuda|"
    r"without ATen_cuda library|from the 'CUDA' backend|NVML|(?:NVIDIA|CUDA) driver|"
    r"compiled with(?:out)? CUDA|"
    r"access accelerator device when none|Storage device not recognized: cuda|(?:pynvml|ml-py) does not seem",
)
_AFTER_ANOTHER = re.compile(
    r"Connection (?:closed|reset) by peer|ChildFailedError|Process\w+Exception|CalledProcessError|"
    r"exited unexpectedly|Broken pipe|-- Process \d+ terminated with"
)
_LOST_PEER = re.compile(r"Connection (?:closed|reset) by peer")
_KILLED = Text("the command was killed, most likely for this machine's memory; try `--shapes-only`")
_SKIPPED = {
    True: Text(
        "the notebook's own installs were left out, and may change the releases in a real run: `{lines}`"
    ),
    False: Text("these magics of the notebook were left out: `{lines}`"),
}
_LIMITS = {
    "extension": Text("`{operator}` is compiled for CUDA and has no stand-in, so it cannot run here"),
    "kernel": Text("this torch has no CPU kernel for `{operator}` with these arguments"),
    "interpreter": Text(
        "Triton's interpreter could not run `{operator}`; `--shapes-only` skips large kernels"
    ),
    "collective": Text("gloo, which stands in for NCCL, cannot do `{operator}`"),
    "graph": Text("torchmend cannot emulate this: `{operator}` needs a real GPU"),
    "host-memory": Text("this machine has too little memory for `{operator}`; try `--shapes-only`"),
    "upload": Text(
        "`{operator}` would change something on a server, and a rehearsal sends nothing of the kind"
    ),
    "own-fault": Text(
        "torchmend's own virtual GPUs failed with `{operator}`; this is a fault in torchmend and not in "
        "the script, so please report it"
    ),
}


class _Verdict:
    """`unfinished` says why nothing can be said of the rest of the run, if so."""

    def __init__(self, job: Rehearsal, seen: Observations, guard: Guard) -> None:
        self._job, self._seen, self._guard = job, seen, guard
        ending = self._ending = job.ending
        self._root, self.of, self.went_well = job.root, job.of, job.went_well
        self.unfinished: str | None = None
        ruled = [one for rule in catalogue.rules("job") for one in guard.each(rule.run, job) or ()]
        errors = [*(one for one in ruled if one.severity == "error"), *self._fatal()]
        if not errors:
            self.unfinished = traces.obstacle(ending, self._first_crash(), self.went_well)
            errors = [] if self.unfinished else list(self._native_crash()) or list(self._crash())
        if not errors and not self.unfinished:
            self.unfinished = self._limit() or self._silence()
            errors = [] if self.unfinished else list(self._last_resort())
        if not errors and not self.unfinished and self._job.never_stepped:
            self.unfinished = Text(
                "the script made an optimiser and ended before its first step; look for an empty dataset, "
                "a finished checkpoint, or an error that it caught"
            )
        named = {finding.cause for finding in errors}
        warnings = (*self._warnings(), *(one for one in ruled if one.severity == "warning"))
        silent = learning.findings(ending.events, self._root, guard)
        self.findings = [*errors, *(one for one in (*silent, *warnings) if one.cause not in named)]

    def _native_crash(self) -> Iterator[Finding]:
        """It comes before the exceptions of the launcher and the ranks that it took with it."""
        crashes = sorted(
            (one for one in self._job.deaths if one.values.get("signal")), key=lambda one: one.time
        )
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
        # A worker's error is reported again by the process that waited for it, with the way there.
        kinds = [event.kind for event in events]
        ordered = sorted(events, key=lambda one: (kinds.index(one.kind), not one.user_frame))
        return described(map(self._job.with_its_peak, ordered), self._job.gpus, self._root, self._guard)

    def _fatal(self) -> Iterator[Finding]:
        events = self._ending.events
        return self._faults(
            [one for one in events if one.values.get("fatal") or one.values.get("measured_on")]
        )

    def _caught(self) -> list[JobEvent]:
        return [
            one
            for one in self._ending.events
            if one.values.get("fatal") is False and catalogue.part_of(one.kind, "job")
        ]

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
        from torchmend.diagnosis.logs import errors_in  # only a crash pays for the whole catalogue

        if headline.endswith("No module named 'torch'"):
            self.unfinished = Text("the command's Python has no torch; a build for the CPU is enough")
            return
        found = errors_in(first.values["traceback"], "<log>", self._seen, self._guard)
        last_line = shorten(error_of(first), 200)
        if _REAL_CUDA.search(headline) or (
            found and Trait.OF_THE_HOST in catalogue.cause(found[0].cause).traits
        ):
            reason = Text("the script needs what this machine cannot imitate: `{error}`", error=last_line)
            self.unfinished = self._place(first, reason)
            return
        same = [one for one in self.of["crash"] if one.values["headline"] == headline and one is not first]
        message = Text("the run failed, and no known cause fits")
        placed = event_finding(
            unexplained.CAUSE,
            [first, *same],
            message,
            last_line,
            root=self._root,
        )
        found = [one for one in found if one.cause != UNEXPLAINED or one.details]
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
                return event_finding(collective_mismatch.CAUSE, [waiter], message, root=self._root)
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
        if how == "timed-out" and (self._job.steps or not self._caught()):
            return Text("the time ran out; raise `--timeout`, lower the batch size or try `--shapes-only`")
        if how == "stalled":
            return Text(
                "the ranks wait for one another without end; `torchmend run` names the one that is late"
            )
        if status in (-9, 137):
            return _KILLED
        if not status and any("signal" in one.values for one in self._job.deaths):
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
        is_idle = not (self.of["card-used"] or (self.of["only-asked"] and not self.of["backward"]))
        if self.went_well and is_idle and not self._caught():
            return Text("the command put no tensor on a GPU")
        return None

    def _last_resort(self) -> Iterator[Finding]:
        """The script caught every error, or left without a traceback."""
        caught = self._caught()
        was_a_probe = self.went_well and self.of["card-used"] and len(caught) == 1
        if caught and not self._job.steps and not was_a_probe:
            note = Text("the script caught this error, and made no step after it")
            for finding in self._faults(caught[-1:]):
                yield replace(finding, confidence="likely", notes=(note, *finding.notes))
        elif not self.went_well:
            hidden = (one.values["status"] for one in self._job.deaths if "status" in one.values)
            yield Finding(
                cause=UNEXPLAINED,
                severity="error",
                confidence="possible",
                message=Text(
                    "the command ended with status {status}, and no traceback",
                    status=self._ending.status or next(hidden, 0),
                ),
                location=None,
                help=(Help(Text("read the command's own last lines, above")),),
            )

    def _warnings(self) -> Iterator[Finding]:
        note = Text("the script caught this error and went on")
        for finding in self._faults(self._caught()):
            yield replace(finding, severity="warning", notes=(note, *finding.notes))

    def notes(self) -> Iterator[str]:
        """What was replaced, made up or not seen."""

        def listed(kind: str, field: str) -> str:
            return ", ".join(dict.fromkeys(str(event.values[field]) for event in self.of[kind]))

        yield from learning.notes(self._ending.events)
        if self.of["virtual"] and self._job.peaks is None:
            yield Text(
                "with torch {torch}, older than 2.3, the rehearsal cannot see inside operators or the "
                "backward pass: it counts no memory, and runs autocast in float32 and SyncBatchNorm on each "
                "rank alone",
                torch=listed("virtual", "torch"),
            )
        for is_install, sentence in _SKIPPED.items():
            if lines := list(
                dict.fromkeys(
                    one.values["what"]
                    for one in self.of["cell-skipped"]
                    if one.values["is_install"] == is_install
                )
            ):
                yield Text(sentence.template, lines=some(lines))
        if self.of["stand-in"]:
            yield Text(
                "a portable stand-in ran in place of `{operators}`, whose own kernels were not tried",
                operators=listed("stand-in", "operator"),
            )
        if self.of["interpreted"]:
            yield Text(
                "Triton's interpreter stood in for `{operators}`, which was not compiled",
                operators=listed("interpreted", "operator"),
            )
        if self.of["weightless"]:
            yield Text(
                "the weights of `{models}` are not on this machine, so it was built from its configuration",
                models=listed("weightless", "model"),
            )
        if made_up := self.of["made-up"]:
            places = dict.fromkeys(
                str(location(one.user_frame, self._root)) for one in made_up if one.user_frame
            )
            yield Text(
                "values were made up for `{operators}` ({places}), so branches and sizes that depend on them "
                "may differ on a GPU",
                operators=listed("made-up", "operator"),
                places=", ".join(list(places)[:5]),
            )
        if self.of["untraced"]:
            yield Text("`torch.compile` ran eagerly, and could not be checked for graph breaks")
        elif self.of["eager"]:
            yield Text(
                "`torch.compile` ran eagerly, so its kernels were not built, and its memory may differ"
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


def judge(seen: Observations, job: Rehearsal, guard: Guard) -> Report:
    """The report's `doubt` is set if the rehearsal could not finish."""
    verdict = _Verdict(job, seen, guard)
    static = foresight.judge(seen, guard)
    has_run = job.went_well or bool(verdict.unfinished and job.of["loaded"])
    kept = still_to_come(static.findings, verdict.findings, seen, has_run=has_run)
    return Report(
        facts=static.facts,
        findings=errors_first((*(replace(one, is_met=True) for one in verdict.findings), *kept)),
        notes=tuple(verdict.notes()),
        doubt=verdict.unfinished or "",
    )
