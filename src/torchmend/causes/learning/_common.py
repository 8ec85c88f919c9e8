"""What the causes of this family share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from torchmend.causes.cause import Cause
from torchmend.model.findings import Check
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.model.job import JobEvent

WATCH = Check(Text("`torchmend rehearse` and `torchmend run` look for this in the first steps"))


def named(values: Mapping[str, Any]) -> str:
    """The parameters or layers of an event, which has the first names and their number."""
    shown = Text("`{names}`", names=", ".join(values["names"]))
    more = values["count"] - len(values["names"])
    return Text("{names} and {count} more", names=shown, count=more) if more else shown


def noticed_at(event: JobEvent, cause: Cause, form: str, **values: object) -> JobEvent:
    """What the process of `event` would have reported there, had it seen the others."""
    return replace(event, kind="noticed", values={**event.values, "cause": cause.id, "form": form, **values})
