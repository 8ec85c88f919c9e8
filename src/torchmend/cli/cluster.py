"""`torchmend cluster`."""

import click

from torchmend.cli import machine_options, options, output
from torchmend.commands.cluster import cluster
from torchmend.model.text import Text


@click.command(
    "cluster",
    cls=options.Command,
    short_help=Text("Do these nodes agree and reach each other?"),
    help=Text(
        "Compare the nodes of a job, and time an all-reduce between them. Start one for each GPU, with "
        "torchrun or srun. Rank 0 prints the report."
    ),
    examples=(
        "srun --nodes 2 --ntasks-per-node 8 torchmend cluster",
        "torchrun --nproc_per_node 8 --no-python torchmend cluster",
    ),
)
@machine_options.python
@click.option(
    "--timeout",
    type=click.IntRange(5, 86400),
    default=120,
    metavar="SECONDS",
    help=Text("The time within which it ends, whatever happens. Default: 120."),
)
@click.option(
    "--backend",
    type=click.Choice(["nccl", "gloo"]),
    help=Text("Default: nccl if every rank has a GPU, else gloo."),
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help=Text("The port on which rank 0 hears from the others."),
)
@options.output_format
@options.language
def command(
    python: str | None, timeout: int, backend: str | None, port: int | None, output_format: str, language: str
) -> int:
    report = cluster(python=python, backend=backend, port=port, timeout=timeout)
    return output.show(report, output_format, language) if report else 0
