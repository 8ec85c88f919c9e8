"""The options that `rehearse` and `mend` share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from torchmend.cli import options
from torchmend.model.text import Text

_OPTIONS = (
    click.option(
        "--gpu-memory", type=float, metavar="GIB", help=Text("Each GPU's memory, in place of the usual.")
    ),
    click.option(
        "--steps", type=int, default=3, metavar="N", help=Text("Optimiser steps to make. Default: 3.")
    ),
    click.option(
        "--shapes-only", is_flag=True, help=Text("Measure the memory of a model too large for this machine.")
    ),
    click.option(
        "--timeout",
        type=float,
        default=1800,
        metavar="SECONDS",
        help=Text("Give up a rehearsal then. Default: 1800."),
    ),
    click.option(
        "--unprotected",
        is_flag=True,
        help=Text("Do without the sandbox, and let the script change your files."),
    ),
    options.report_file,
)


def shared(function: Callable[..., Any]) -> Callable[..., Any]:
    return reduce(lambda inner, option: option(inner), reversed(_OPTIONS), function)
