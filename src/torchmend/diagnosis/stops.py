"""Tells what a scheduler's stop brought about from what had gone wrong before it."""

from torchmend.causes.case import distance
from torchmend.model.log import Event, Hit, Trouble
from torchmend.model.signs import Role, fold, folded_pattern

AFTERMATH = 300  # lines that the processes of a failed job may still print
_TOLD_TO_END = (
    r"sigterm|signal:? (?:15|terminated)|15 death signal|exitcode:? -15|(?:code|status)[:=]? (?:143|140|-15)"
    r"|terminated$|^terminated|job step aborted|force terminated|forcing job|user defined signal"
    r"|timed out waiting for job step|stepd terminated|cancelled at|has been revoked"
    r"|slurmstepd[^:]{0,60}: error: (?:job|step) [\d._+]+(?:on\S{0,80})?$"  # the first part of a wrapped line
)
_KILLED = r"killed|杀死|sigkill|signal:? 9|(?:code|status)[:=]? (?:137|-9|130)"
_CUT_OFF = r"by peer|connection (?:refused|reset)|broken pipe|system error|ncclsystemerror|shutting down"


def may_restart(stop: Hit) -> bool:
    return stop.says("requeue|preempt|node_?fail")


def is_in_order(stop: Hit, event: Event) -> bool:
    """Slurm writes its line before it sends a signal. Other schedulers report afterwards, or elsewhere."""
    return stop.location.path == event.location.path and stop.near("cancelled at|error: node failure")


def comes_of(stop: Hit, event: Event) -> bool:
    """Whether the event is only how a process or its launcher takes the scheduler's signals."""
    role = event.sign.role if isinstance(event, Hit) else None
    words = event.matched if isinstance(event, Hit) else fold(event.quote)
    if role in (Role.FAULT, Role.STOP):
        return False
    if folded_pattern(_TOLD_TO_END).search(words) or (role is None and event.location == stop.location):
        return True
    if is_in_order(stop, event) and (
        (event.location.line or 0) < (stop.location.line or 0)
        or (stop.survived and may_restart(stop) and distance(stop, event) > AFTERMATH)
    ):
        return False
    if isinstance(event, Hit) and role is Role.ECHO and (event.sign.vagueness or is_in_order(stop, event)):
        return True  # a lost peer; a timeout in another file may be the hang that used up the time
    if isinstance(event, Trouble) and is_in_order(stop, event):
        return True
    return folded_pattern(f"{_KILLED}|{_CUT_OFF}").search(words) is not None


def precedes(event: Event, stop: Hit) -> bool:
    """An error in another file is taken to be earlier, since a job that was stopped prints little more."""
    return not is_in_order(stop, event) or (event.location.line or 0) <= (stop.location.line or 0)
