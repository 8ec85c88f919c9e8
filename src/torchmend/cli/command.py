"""What every command has: help in the user's language, examples, and completion of paths."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import click
from rich.cells import cell_len

from torchmend.i18n.language import lookup
from torchmend.model import secrets
from torchmend.model.text import Text
from torchmend.report.terminal import Terminal

# click's own words, listed so that the catalogue has them.
_USAGE = Text("Usage:")
_HELP_OPTION = Text("Show this message and exit.")
_PATH_METAVARS = re.compile(r"LOG|REPO|PATH|FILE|DIR|OUT|EXE|COMMAND")
_WIDEST_TERM = 26


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if sys.platform == "win32" and re.match(r"~(?:[/\\]|$)", value):  # its shells leave that to us
            value = os.path.expanduser(value)  # noqa: PTH111 - never raises
        return super().convert(value, param, ctx)


class Command(click.Command):
    """The context's `obj` is the language. A parameter whose metavar names a path completes as one."""

    def __init__(self, *args: Any, examples: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples
        for param in self.params:
            if param.type is click.STRING and _PATH_METAVARS.search(param.metavar or ""):
                param.type = _Path(readable=False)  # the command words its own errors

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.parent is None:
            secrets.remember(secrets.values_in(os.environ, args))
        return super().parse_args(ctx, args)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click's own layout breaks lines only at spaces, and counts a Chinese character as one column."""
        say, terminal = lookup(ctx.obj or "en"), Terminal(formatter.width)
        usage = " ".join([ctx.command_path, *self.collect_usage_pieces(ctx)])
        sections = [
            [f"{say(_USAGE)} {usage}"],
            list(terminal.labelled("  ", say(self.help or ""))),
            *(
                [say(heading), *_table([(term, say(text)) for term, text in rows], terminal)]
                for heading, rows in (
                    (Text("Commands:"), self._commands(ctx)),
                    (Text("Options:"), self._options(ctx)),
                )
                if rows
            ),
            [say(Text("Examples:")), *(f"  {example}" for example in self.examples)],
        ]
        if self.epilog:
            sections.append(list(terminal.labelled("", say(self.epilog))))
        formatter.write("\n\n".join("\n".join(lines) for lines in sections))

    def _options(self, ctx: click.Context) -> list[tuple[str, str]]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        return [(record[0], one.help or "") for one in options if (record := one.get_help_record(ctx))]

    def _commands(self, ctx: click.Context) -> list[tuple[str, str]]:
        if not isinstance(self, click.Group):
            return []
        members = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        return [(name, one.short_help or one.help or "") for name, one in members.items() if one]


def _table(rows: Sequence[tuple[str, str]], terminal: Terminal) -> list[str]:
    indent = 4 + max(cell_len(term) for term, _ in rows if cell_len(term) <= _WIDEST_TERM)
    lines = []
    for term, text in rows:
        label = f"  {term}  "
        if len(label) > indent:
            lines.append(label.rstrip())
            label = ""
        lines += terminal.labelled(label.ljust(indent), text)
    return lines
