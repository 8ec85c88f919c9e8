"""Adds a device guard to an extension's entry points."""

import re
from collections.abc import Iterable

from torchmend.causes.cause import rule
from torchmend.causes.devices._native_edits import can_edit, indent_at, statement_after
from torchmend.causes.devices.missing_device_guard import CAUSE
from torchmend.model.edits import Change, Situation
from torchmend.model.source import EntryPoint, NativeBuild
from torchmend.model.text import Text


def _guard(situation: Situation, build: NativeBuild, entry: EntryPoint) -> Change:
    text = situation.text(entry.spot.location.path)
    # The CUDA guard refuses a CPU tensor, so it follows the function's own check. The plain one takes any.
    if entry.checked_at and entry.spot.location.path.endswith((".cu", ".cuh")):
        kind, header, at = "at::cuda::OptionalCUDAGuard", ["c10/cuda/CUDAGuard.h"], entry.checked_at
    else:
        kind, header, at = "at::OptionalDeviceGuard", [], entry.spot.end
    first = re.compile(r"^[ \t]*(?=[^\s#])", re.MULTILINE).search(text, entry.spot.end + 1)
    indent = indent_at(text, at - 1) if at != entry.spot.end else first[0] if first else ""
    splice = statement_after(text, at, indent, f"const {kind} device_guard(at::device_of({entry.tensor}));")
    return Change(
        cause=CAUSE.id,
        location=entry.spot.location,
        what=Text("select the input's GPU before launching kernels, then rebuild the extension"),
        splices=(splice,) if can_edit(situation, build, text) else (),
        needs=tuple(f"#include <{name}>" for name in ("ATen/DeviceGuard.h", *header)),
    )


@rule(turn=2)
def changes(situation: Situation) -> Iterable[Change]:
    named = situation.places_of(CAUSE.id)
    return dict.fromkeys(  # extensions can share a file
        _guard(situation, build, entry)
        for build in situation.source.builds
        for entry in build.entries
        if entry.spot.location in named
    )
