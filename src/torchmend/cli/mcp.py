"""`torchmend mcp`."""

from importlib.util import find_spec

import click

from torchmend.cli import options
from torchmend.model.errors import InputError
from torchmend.model.text import Text


@click.command(
    "mcp",
    cls=options.Command,
    examples=("torchmend mcp",),
    short_help=Text("Serve a coding agent."),
    help=Text(
        "Serve explain, check, plan, the libraries' history, rehearse and mend to a coding agent, by the "
        "Model Context Protocol on standard input and output."
    ),
)
@options.language
def command(language: str) -> int:
    if find_spec("mcp") is None:
        raise InputError(
            Text('this needs the `mcp` extra; in torchmend\'s folder, run `pip install ".[mcp]"`')
        )
    from torchmend.mcp_server import server

    server.run("stdio")
    return 0
