"""What the causes reason over: the facts and the log of one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from torchmend.causes.guard import Guard
from torchmend.knowledge.cuda.compatibility import Verdict, judge_torch
from torchmend.model.facts import Facts, Gpu, Trust
from torchmend.model.findings import Finding, Frame
from torchmend.model.log import Event, Hit, Log, Traceback
from torchmend.model.signs import Sign, fold, folded_pattern

if TYPE_CHECKING:
    from torchmend.model.plan import Project
    from torchmend.model.source import Source, Trace

_REACH = 80  # lines between a message and a traceback that can still be one failure


class Repository(NamedTuple):
    """The source that the run came from."""

    source: Source
    findings: Sequence[Finding]  # what `check` finds in it, by the run's facts
    trace: Callable[[tuple[Frame, ...]], Trace]
    locate: Callable[..., None]  # moves a lead's weight by the source, and places it there


class Case:
    def __init__(
        self,
        log: Log,
        facts: Facts,
        guard: Guard,
        *,
        observed: Sequence[Finding] = (),
        repo: Repository | None = None,
        project: Callable[[], Project | None] | None = None,
    ) -> None:
        self.log, self.facts, self.guard, self.repo = log, facts, guard, repo
        self.observed = observed  # what the machine itself shows, when it was inspected
        self.project = project or (lambda: None)  # read only if a torch has to be chosen for it
        self._by_sign: dict[Sign, list[Hit]] = {}
        for hit in log.hits:
            self._by_sign.setdefault(hit.sign, []).append(hit)

    def hits(self, sign: Sign) -> list[Hit]:
        return self._by_sign.get(sign, [])

    def first(self, *signs: Sign) -> Hit | None:
        return next((hit for sign in signs for hit in self.hits(sign)), None)

    @cached_property
    def verdicts(self) -> dict[Gpu, Verdict]:
        """How the installed torch fits each GPU whose capability is known."""
        return {gpu: judge_torch(self.facts, gpu) for gpu in self.facts.gpus if gpu.arch}

    @cached_property
    def printed(self) -> dict[str, dict[str, str]]:
        """The versions of torch and of its CUDA that the logs print, each with one place that prints it."""
        nodes = self.log.node_facts.values()
        return {
            fact: {getattr(one, fact): one.where(fact) for one in nodes if one.firm(fact, Trust.PRINTED)}
            for fact in ("torch", "torch_cuda")
        }

    @cached_property
    def _with_frames(self) -> dict[str, list[Traceback]]:
        by_path: dict[str, list[Traceback]] = {}
        for traceback in self.log.tracebacks:
            if traceback.frames:
                by_path.setdefault(traceback.location.path, []).append(traceback)
        return by_path

    def traceback(self, hit: Hit) -> Traceback | None:
        """The hit's traceback, else its rank's nearest: kernels and launchers print apart from Python."""
        if hit.frames:
            return hit.traceback
        nearby = [
            traceback
            for traceback in self._with_frames.get(hit.location.path, ())
            if (hit.rank is None or traceback.rank in (None, hit.rank))
            and distance(traceback, hit) <= _REACH + 2 * len(traceback.frames)
        ]
        if not nearby and hit.near("thread:"):  # a kernel's threads can print a million lines
            late = (other for other in self.log.hits if other.sign.late and other.frames)
            return next((other.traceback for other in late if other.location.path == hit.location.path), None)
        return min(nearby, key=lambda traceback: distance(traceback, hit), default=None)

    def frames(self, hit: Hit) -> tuple[Frame, ...]:
        traceback = self.traceback(hit)
        return traceback.frames if traceback else ()

    def under(self, hit: Hit, wording: str, depth: int = 0) -> bool:
        """Whether the last `depth` frames (0: all) hold `wording`. With none, the text before counts."""
        frames = self.frames(hit)[-depth:]
        text = fold("".join(f"{f.path},in{f.function};{f.code};" for f in frames)) or hit.before[-200:]
        return folded_pattern(wording).search(text) is not None


def distance(one: Event, other: Event) -> int:
    return abs((one.location.line or 0) - (other.location.line or 0))
