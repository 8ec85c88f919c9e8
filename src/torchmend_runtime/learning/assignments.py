"""An assignment that pandas drops. Its warning is heard as it is made, as many scripts hide warnings."""

import re
import sys
from typing import Any

from .. import boot
from . import listening, places


def _warned(*_: Any) -> None:
    place = places.here()
    callers = [call for call in place.calls if not re.search(r"\bpandas[/\\.]", call.path)]
    listening.notice(
        "assignment-lost",
        str(place),
        place,
        version=sys.modules["pandas"].__version__,
        is_the_users=places.Place(callers).is_the_users,
    )


def _listen() -> None:
    warning = getattr(sys.modules["pandas.errors"], "ChainedAssignmentError", None)
    if warning is not None:
        listening.hear(warning, "__init__", listening.always, before=_warned)


def install() -> None:
    boot.after_import("pandas.errors", _listen)
