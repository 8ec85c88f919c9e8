"""Facts that the user gives as options. They outrank whatever is read or probed."""

import re
from collections.abc import Iterable
from typing import Any

from torchmend.commands.arguments import listed
from torchmend.knowledge.cuda import cards
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.text import Text, printable, shorten
from torchmend.model.versions import cuda_of_tag

_MAX_CARDS = 1024


def _match(option: str, value: str, pattern: str, example: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, value.strip(), re.ASCII | re.IGNORECASE):
        return match
    raise InputError(
        Text(
            "{option} takes a value such as {example}, not `{value}`",
            option=option,
            example=example,
            value=shorten(value, 60),
        )
    )


def card_names(names: Iterable[str]) -> tuple[list[str], bool]:
    """A name for each GPU, and whether their number was stated: one name alone only says which kind."""
    gpus: list[str] = []
    counted = False
    for name in names:
        match = _match(
            "--gpu",
            printable(name).replace("×", "x"),
            r"(?:(\d{1,4}) ?[x*] ?)?(\S.{0,79})",
            '"RTX 3090", 2xV100, sm_86',
        )
        count = int(match[1] or 1)
        if not 0 < count <= _MAX_CARDS - len(gpus):
            raise InputError(Text("--gpu takes from 1 to {limit} GPUs", limit=_MAX_CARDS))
        counted = counted or bool(match[1]) or bool(gpus)
        gpus += [match[2]] * count
    return gpus, counted


def given_facts(
    *,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    torch: str | None = None,
) -> Facts:
    """Raises InputError for a value of the wrong form. An unknown GPU is kept, with no capability."""
    given: dict[str, tuple[Any, str]] = {}
    names, counted = card_names(listed(gpus))
    if names:
        given["gpus"] = tuple(map(cards.identify, names)), "--gpu"
    if counted:
        given["gpu_count"] = len(names), "--gpu"
    if driver is not None:
        given["driver"] = _match("--driver", driver, r"\d{3}(\.\d{1,3}){0,2}", "535.104.05")[0], "--driver"
    if python_version is not None:
        given["python"] = (
            _match("--python-version", python_version, r"[23]\.\d\d?(\.\d\d?)?", "3.8")[0],
            "--python-version",
        )
    if torch is not None:
        pattern = (
            r"(\d\.\d\d?(?:\.\d\d?)?(?:(?:a|b|rc|\.dev|\.post)\d{1,8})?)(?:\+(?:cu(\d{2,3})|(cpu|rocm"
            r"|xpu)[\d.]*|[\w.]{1,40}))?"
        )
        match = _match("--torch", torch, pattern, "2.1.0+cu118")
        given["torch"] = match[1], "--torch"
        if match[2]:
            given["torch_cuda"] = cuda_of_tag(match[2]), "--torch"
        if match[2] or match[3]:
            given["torch_backend"] = (match[3] or "cuda").lower(), "--torch"
    return Facts(
        **{name: value for name, (value, _) in given.items()},
        origins={name: Origin(option, Trust.GIVEN) for name, (_, option) in given.items()},
    )
