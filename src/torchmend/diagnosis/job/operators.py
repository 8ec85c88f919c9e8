"""Findings from the events of `torchmend_runtime.guard.operators`."""

from collections.abc import Sequence
from dataclasses import replace

from torchmend.causes import symptoms
from torchmend.causes.devices import missing_device_guard, unchecked_kernel_launch
from torchmend.causes.devices.missing_device_guard import WRONG_CONTEXT
from torchmend.causes.in_job import event_finding, origin
from torchmend.causes.installation import extension_wrong_arch
from torchmend.model.findings import Evidence, Finding
from torchmend.model.run import OperatorCall, Record
from torchmend.model.signs import Sign, fold, folded_pattern
from torchmend.model.text import Text, shorten

Call = Record[OperatorCall]


def _says(call: Call, *signs: Sign) -> bool:
    text = fold(call.data.error)
    return any(folded_pattern(wording).search(text) for sign in signs for wording in sign.wordings)


def _on_other_card(call: Call) -> str:
    return Text(
        "`{operator}` was given tensors on `cuda:{card}` while `cuda:{current}` was the current GPU",
        operator=call.data.operator,
        card=min(call.data.cards, default=0),
        current=call.data.current,
    )


def operator_errors(call: Call, logged: Sequence[Finding], root: str | None) -> list[Finding]:
    """For a call that failed. `logged` is what the error says by itself, and stands unless we know more."""
    data = call.data
    seen = Text(
        "a kernel of torch's ran just before `{operator}`, and the error came with it: `{error}`",
        operator=data.operator,
        error=shorten(data.error, 120),
    )
    if _says(call, symptoms.NO_KERNEL):
        message: str = Text("`{library}` has no kernels for this GPU", library=data.library or data.operator)
        # "invalid device function" also comes of an extension built with another CUDA than torch's.
        is_sure = "no kernel image" in data.error
        found = event_finding(extension_wrong_arch.CAUSE, [call.event], message, seen, root=root)
        return [found if is_sure else replace(found, confidence="likely")]
    faults = (symptoms.ILLEGAL_ACCESS, symptoms.LAUNCH_FAILURE, symptoms.INVALID_ARGUMENT, WRONG_CONTEXT)
    if data.current not in data.cards and _says(call, *faults):
        message = _on_other_card(call)
        return [
            event_finding(
                missing_device_guard.CAUSE, [call.event], message, seen, root=root, confidence="likely"
            )
        ]
    kept = [
        one for one in logged if one.cause != missing_device_guard.CAUSE.id or data.current not in data.cards
    ]
    return [
        replace(one, evidence=(Evidence(seen, origin(call.event)), *one.evidence), rival=one.rival and at > 0)
        for at, one in enumerate(kept or logged)
    ]


def operator_warnings(calls: Sequence[Call], root: str | None) -> list[Finding]:
    found = []
    if elsewhere := [call for call in calls if call.event.kind == "operator-on-other-card"]:
        events, note = (
            [call.event for call in elsewhere],
            Text("this is harmless if the extension switches GPUs itself"),
        )
        found.append(
            event_finding(
                missing_device_guard.CAUSE,
                events,
                _on_other_card(elsewhere[0]),
                root=root,
                severity="warning",
                confidence="possible",
                notes=[note],
            )
        )
    if silent := [call for call in calls if call.data.error and not call.data.raised]:
        message = Text(
            "`{operator}` returned without raising its CUDA error", operator=silent[0].data.operator
        )
        events = [call.event for call in silent]
        found.append(
            event_finding(unchecked_kernel_launch.CAUSE, events, message, root=root, severity="warning")
        )
    return found
