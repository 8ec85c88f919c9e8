"""Reads this process's place in a job from the variables that torchrun, srun and mpirun set."""

import itertools
import re
from collections.abc import Mapping

from torchmend.model.cluster import Seat
from torchmend.model.errors import InputError
from torchmend.model.text import Text, shorten

_MOST = 1 << 16  # ranks, and nodes
# The rank, their number, the rank on this node, and the ranks on each node.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_NTASKS_PER_NODE"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_NTASKS_PER_NODE"),
)
_PAST_TORCHRUN = 1009  # the next few ports are what people give to their other jobs


def host_names(listed: str) -> list[str]:
    """Expands one of Slurm's lists, such as `gpu[01-03,7],big`."""

    def numbers(ranges: str) -> list[str]:
        spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges)
        every = (
            str(number).zfill(len(low))
            for low, high in spans
            for number in range(int(low), int(high or low) + 1)
        )
        return list(itertools.islice(every, _MOST))

    names = (
        "".join(parts)
        for entry in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", listed)
        for parts in itertools.product(
            *(numbers(part) if at % 2 else [part] for at, part in enumerate(re.split(r"\[([^\]]*)\]", entry)))
        )
    )
    return list(itertools.islice(names, _MOST))


def _number(environ: Mapping[str, str], name: str, least: int, most: int) -> int | None:
    if not (value := environ.get(name, "").strip()):
        return None
    if not re.fullmatch(r"\d{1,6}", value, re.ASCII) or not least <= int(value) <= most:
        raise InputError(
            Text(
                "{name} must be a number from {least} to {most}, not `{value}`",
                name=name,
                least=least,
                most=most,
                value=shorten(value, 40),
            )
        )
    return int(value)


def _port(environ: Mapping[str, str]) -> int:
    given = _number(environ, "MASTER_PORT", 1, 65535)
    if given is None:
        job = environ.get("SLURM_JOB_ID", "")
        return 20000 + int(job) % 9000 if job.isdecimal() else 29500
    if "TORCHELASTIC_RUN_ID" not in environ:
        return given
    return given + _PAST_TORCHRUN if given + _PAST_TORCHRUN < 65536 else given - _PAST_TORCHRUN


def seat_in(environ: Mapping[str, str], port: int | None = None) -> Seat:
    """Without a launcher, this process is the only rank. Impossible variables raise InputError."""
    # A batch script itself has SLURM_NTASKS too, so that counts only beside an address to meet at.
    launchers = _LAUNCHERS if environ.get("MASTER_ADDR") else _LAUNCHERS[:-1]
    names = next((names for names in launchers if environ.get(names[0]) and environ.get(names[1])), None)
    if names is None:
        return Seat(0, 1, 0, None, "127.0.0.1", 0)
    world = _number(environ, names[1], 1, _MOST) or 1
    rank = _number(environ, names[0], 0, world - 1) or 0
    nodes = host_names(environ.get("SLURM_STEP_NODELIST") or environ.get("SLURM_JOB_NODELIST", ""))
    host = environ.get("MASTER_ADDR", "").strip() or (
        nodes[0] if nodes else "127.0.0.1" if world == 1 else ""
    )
    if not host:
        raise InputError(Text("set `MASTER_ADDR` to the address of rank 0's node"))
    local = _number(environ, names[2], 0, _MOST) or 0
    return Seat(
        rank, world, local, _number(environ, names[3], 1, _MOST), host, port or _port(environ), tuple(nodes)
    )
