"""The command line. Each command is a module here that defines `command`, imported only when it runs."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import click

from torchmend._version import __version__
from torchmend.cli import output, usage
from torchmend.cli.command import Command
from torchmend.i18n.language import LANGUAGES, speaker
from torchmend.model import shell
from torchmend.model.errors import InputError
from torchmend.model.secrets import hide
from torchmend.model.text import Text, printable

_COMMANDS = (
    "mend",
    "explain",
    "check",
    "labels",
    "plan",
    "snapshot",
    "fix",
    "rehearse",
    "run",
    "cluster",
    "causes",
    "runtime",
    "mcp",
)
_NO_WORKING_FOLDER = Text("the working folder has been deleted; change to another, or run `cd` with its name")


def _has_working_folder() -> bool:
    try:
        Path.cwd()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _refused(error: OSError) -> Text:
    """The system said no, at a place that has no words of its own for that."""
    if not _has_working_folder():
        return _NO_WORKING_FOLDER
    if error.filename is None:
        return Text("the system refused: {reason}", reason=error.strerror)
    return Text("cannot use `{path}`: {reason}", path=error.filename, reason=error.strerror)


def _show_traceback() -> None:
    """It may quote the user's text."""
    import traceback

    with suppress(OSError):
        click.echo("\n".join(map(printable, hide(traceback.format_exc()).splitlines())), err=True)


class _Commands(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            raise usage.unknown_command(args[0], _COMMANDS)
        if not (ctx.resilient_parsing or _has_working_folder()):
            raise InputError(_NO_WORKING_FOLDER)
        if args[0] != "run":  # which hands a closed stream on to its job
            sys.stdout, sys.stderr = (
                one or io.TextIOWrapper(io.BytesIO()) for one in (sys.stdout, sys.stderr)
            )
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    help=Text("Find out why a PyTorch run failed on a GPU, and how to mend it."),
    epilog=Text("Exit status: 0 no error found, 1 an error found, 2 torchmend could not do its job."),
    examples=(
        'torchmend mend . --gpu "RTX 5090" --create env -- python train.py',
        "torchmend explain train.log",
        'torchmend check . --gpu "RTX 3090"',
        "torchmend explain --help",
    ),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="torchmend", help=Text("Show the version."))
@click.option(
    "--lang",
    type=click.Choice(LANGUAGES),
    expose_value=False,
    help=Text("The language. Default: the locale's."),
)
def torchmend() -> None:
    pass


def main(args: Sequence[str] | None = None) -> NoReturn:
    """A command returns its exit status. Nothing but a finding may end in status 1."""
    if args is None:
        # Start-up makes many objects and no garbage, and collecting then or at exit slows a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        args = sys.argv[1:]
        if sys.platform == "win32":
            from torchmend.cli.windows import calling_shell

            shell.started_from(calling_shell())
    language = output.language_in(args)
    say = speaker(language)

    def complain(sentence: str) -> None:
        with suppress(OSError):
            click.echo(f"torchmend: {printable(say(sentence))}", err=True)

    try:
        sys.exit(torchmend.main(args, "torchmend", standalone_mode=False, obj=language) or 0)
    except InputError as error:
        complain(error.message)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        for sentence in usage.sentences(error):
            complain(sentence)
    except click.Abort:
        sys.exit(130)
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            complain(_refused(error))
        else:
            _show_traceback()
            complain(Text("this is a fault in torchmend; please report it"))
    sys.exit(2)
