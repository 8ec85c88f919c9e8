"""The options that choose a machine and an environment."""

import click

from torchmend.model.text import Text

python = click.option(
    "--python",
    metavar="EXE",
    help=Text("The environment to inspect: an interpreter, or a venv or conda folder."),
)
here = click.option(
    "--here", is_flag=True, help=Text("The log is from this machine and the python on PATH: inspect them.")
)
machine = click.option(
    "--machine", metavar="FILE", help=Text("A snapshot, in place of inspecting this machine.")
)
deep = click.option(
    "--deep", is_flag=True, help=Text("Also run a matmul, a convolution and their backward on each GPU.")
)
