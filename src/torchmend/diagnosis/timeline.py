"""Sorts a log's events into what failed first, what followed, and what only stood in the background."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from torchmend.causes import hints
from torchmend.causes.case import Case, distance
from torchmend.causes.cause import Lead
from torchmend.diagnosis.stops import AFTERMATH, comes_of, may_restart
from torchmend.model.log import Event, Hit, Traceback
from torchmend.model.signs import Role, folded_pattern

E = TypeVar("E", bound=Event)

# Exceptions that only pass on the end of another process or thread.
WRAPPER = re.compile(
    r"ChildFailedError|CalledProcessError|Process(?:Raised|Exited)Exception|SignalException|SystemExit"
    r"|KeyboardInterrupt|BrokenPipeError|ConnectionResetError|EOFError|\.Empty$|BrokenProcessPool"
)
_CAN_ECHO = re.compile(
    r"^$|Runtime|Dist|OSError|Connection|Timeout|Rendezvous|socket|c10|ValueError|^Exception", re.I
)
_OPENING = 8  # lines
_WORK = r"loss[:=]?\d|\d(?:it/s|s/it)|[a-z]\d+/\d+(?![\d./])|saved|done$"
_PERSON = r"\b(i|my|we)\b(?![/.]\w)"
_SENTENCE = r"(\b(?:i|my|we|it|training|process|script|program)\b(?!/)|[\u4e00-\u9fff])"
_IMPORT = re.compile(r"(?:Failed to|Could not) import ")
_ABOUT_GPUS = re.compile(r"cuda|gpu|nvidia|cudnn|nccl|nvml|device|numpy", re.IGNORECASE)


def chain_of(event: Event) -> tuple[str, int] | None:
    traceback = event.traceback if isinstance(event, Hit) else event
    return (traceback.location.path, traceback.chain) if isinstance(traceback, Traceback) else None


def together(one: Event, other: Event) -> bool:
    """Whether two events are parts of one message or of one chain of exceptions."""
    if one.location.path != other.location.path or (
        one.rank != other.rank and None not in (one.rank, other.rank)
    ):
        return False
    return distance(one, other) <= 2 or (chain_of(one) is not None and chain_of(one) == chain_of(other))


def about_gpus(event: Event) -> bool:
    frames = event.frames[-2:] if isinstance(event, Hit | Traceback) else ()
    return not frames or any(map(_ABOUT_GPUS.search, (event.quote, *(f"{f.path} {f.code}" for f in frames))))


class Timeline:
    """Each list is in the order of failure. `leads` holds the live leads of every hit."""

    def __init__(self, case: Case, leads: Mapping[Hit, list[Lead]]) -> None:
        log = case.log
        self._files = {path: index for index, path in enumerate(log.node_facts)}
        self._first_rank = log.first_failed_rank
        hits = self.ordered(hit for hit in log.hits if hit.sign.role is not Role.HINT)
        unwarned = [hit for hit in hits if not hit.warned]
        self.recovered: list[Event] = [hit for hit in unwarned if _was_overcome(case, hit)]
        self.recovered += [tb for tb in log.tracebacks if not tb.handled and _was_caught(tb)]
        # A job that its scheduler starts again writes on in the same log.
        for resumed in (h for h in hits if h.sign.role is Role.STOP and h.finished and may_restart(h)):
            around = (*unwarned, *log.tracebacks)
            self.recovered += [resumed, *(e for e in around if e.finished and comes_of(resumed, e))]
        overcome = set(self.recovered)
        raised = [hit for hit in unwarned if hit not in overcome]
        known = [
            hit for hit in raised if hit.sign.role in (Role.FAULT, Role.SYMPTOM, Role.WARNING) and leads[hit]
        ]
        echoes = [hit for hit in raised if hit.sign.role is Role.ECHO]

        covered = {chain_of(hit) for hit in known}
        covered |= {chain_of(hit) for hit in echoes if hit.traceback and _CAN_ECHO.search(hit.traceback.kind)}
        # Of a chain, the last exception is the one that ended the run, unless it rewords a failed import.
        last: dict[tuple[str, int] | None, Traceback] = {}
        for tb in log.tracebacks:
            is_open = not (tb.handled or tb in overcome or chain_of(tb) in covered)
            if is_open and not (chain_of(tb) in last and _rewords_import(tb, last[chain_of(tb)])):
                last[chain_of(tb)] = tb
        self.wrappers = self.ordered(tb for tb in last.values() if WRAPPER.search(tb.kind))
        unknown: list[Event] = [tb for tb in last.values() if tb.kind and not WRAPPER.search(tb.kind)]
        unknown += [h for h in raised if h.sign.role is Role.SYMPTOM and not leads[h] and not h.traceback]
        self.fragments = self.ordered(tb for tb in last.values() if not (tb.kind or tb.survived))

        # A warning that is raised as an exception is a failure like any other.
        failures = [hit for hit in known if hit.sign.role is not Role.WARNING or _is_exception(hit)]
        settled = {event.location for event in overcome}
        self.troubles = self.ordered(one for one in log.troubles if one.location not in settled)
        self.stopped: list[Event] = []  # what a scheduler's stop brought about
        stops = [hit for hit in hits if hit.sign.role is Role.STOP and hit not in overcome]
        self.stop = min(stops, key=lambda hit: (hit.survived, hit.sign.vagueness), default=None)
        if stop := self.stop:
            events = (*failures, *unknown, *echoes, *self.troubles)
            kinds = {hit.sign: hit for hit in reversed(stops)}.values()  # the first of each
            self.stopped = self.ordered(
                event for event in events if any(comes_of(one, event) for one in kinds)
            )
            stopped = set(self.stopped)
            failures = [hit for hit in failures if hit not in stopped]
            echoes = [hit for hit in echoes if hit not in stopped]
            unknown = [event for event in unknown if event not in stopped]
            self.troubles = [event for event in self.troubles if event not in stopped]
        ends = [event for event in (*failures, *unknown) if not event.survived]
        # Other ranks print a little more after one has died, and only then notice.
        ends += [
            echo
            for echo in echoes
            if not echo.survived and all(distance(echo, event) > AFTERMATH for event in (*failures, *unknown))
        ]
        if stop and stop.survived and any(not event.survived for event in ends):
            self.stop, self.stopped = None, []  # the job was started again, and has a failure of its own
        if ends or (stop and not stop.survived):

            def counts(event: Event) -> bool:
                """The other ranks may print a little more, and then hang until the scheduler steps in."""
                is_just_before = not ends and stop is not None and distance(event, stop) <= AFTERMATH
                return not event.survived or is_just_before

            failures = list(filter(counts, failures))
            echoes = list(filter(counts, echoes))
            unknown = list(filter(counts, unknown))
        else:  # the log goes on, perhaps with another run; only what would have ended one counts
            failures = [h for h in failures if h.traceback or h.sign.role is Role.SYMPTOM or _is_fatal(h)]
        self.faults = [hit for hit in failures if hit.sign.role is not Role.SYMPTOM]
        self.symptoms = [hit for hit in failures if hit.sign.role is Role.SYMPTOM]
        self.echoes = echoes
        self.unknown = self.ordered(unknown)
        self.complaints = [h for h in raised if h.sign.role is Role.COMPLAINT and _still_holds(h)]
        counted = set(failures)
        self.standing = [
            h for h in hits if h.sign.role in (Role.WARNING, Role.FAULT) and leads[h] and h not in counted
        ]

    def key(self, event: Event) -> tuple[bool, float, int, int]:
        """Within a file, lines give the order. Between files the launcher's word does, then the clocks."""
        line = event.location.line or 0
        if len(self._files) < 2:
            return False, 0, 0, line
        later = self._first_rank is not None and event.rank != self._first_rank
        return later, event.time or float("inf"), self._files.get(event.location.path, 0), line

    def ordered(self, events: Iterable[E]) -> list[E]:
        return sorted(events, key=self.key)

    def before(self, one: Event, other: Event) -> bool:
        return self.key(one) < self.key(other)


def _rewords_import(later: Traceback, first: Traceback) -> bool:
    """Libraries that import lazily catch whatever the import raises, and raise an error of their own."""
    is_raised = bool(later.frames) and later.frames[-1].code.startswith("raise")
    is_import = "Import" in first.kind or "ModuleNotFound" in first.kind or _IMPORT.search(later.quote)
    return is_raised and bool(first.kind and is_import)


def _is_exception(hit: Hit) -> bool:
    return bool(hit.traceback and hit.traceback.kind and distance(hit, hit.traceback) <= 1)


def _is_fatal(hit: Hit) -> bool:
    return hit.sign.lasting or hit.near("assertion|fatal|error:|xid")


def _was_caught(traceback: Traceback) -> bool:
    """Whether the program printed this exception and ran to its end.

    One that reached the top of the script ended its process, whatever another run did afterwards.
    """
    outermost = traceback.frames[0].function if traceback.frames else ""
    return traceback.finished and outermost not in ("<module>", "_run_module_as_main", "_bootstrap")


def _was_overcome(case: Case, hit: Hit) -> bool:
    """Whether the run visibly went on after this error, with no harm done."""
    if hit.sign.role not in (Role.FAULT, Role.SYMPTOM, Role.ECHO):
        return False
    # Old torch prints this just before it raises. If work follows and no exception, the error was caught.
    is_swallowed = (
        "thcudacheckfail" in hit.before[-150:]
        and not case.log.tracebacks
        and folded_pattern(_WORK).search(hit.after)
    )
    if not (hit.went_on or is_swallowed):
        return False
    # A kernel that failed leaves wrong results behind, and many extensions only print its error.
    if (
        hit.sign.lasting
        or hit.near(r"thread:\[")
        or (not hit.traceback and hints.extension_raised(case, hit))
    ):
        return False
    if hit.traceback:
        return _was_caught(hit.traceback)
    return not hit.quoted(_PERSON)


def _still_holds(complaint: Hit) -> bool:
    """A person may say what is wrong and then paste the log, whose progress does not answer them."""
    is_told = (complaint.location.line or 0) <= _OPENING and complaint.quoted(_SENTENCE)
    return not complaint.frames and (not complaint.survived or bool(is_told))
