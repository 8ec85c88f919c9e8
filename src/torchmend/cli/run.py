"""`torchmend run`."""

import contextlib
import math
import sys

import click

from torchmend.cli import machine_options, options, output
from torchmend.cli.report_file import ReportFile
from torchmend.commands.run import Outcome, run, warning_lines
from torchmend.i18n.language import speaker
from torchmend.launch import folder as layout
from torchmend.launch.process import CannotStartError
from torchmend.launch.signals import die_of, exit_status
from torchmend.launch.supervisor import WATCH_STEPS, Watch
from torchmend.model import shell
from torchmend.model.errors import InputError
from torchmend.model.run import RunReport
from torchmend.model.text import Text, printable


class _Voice:
    """Our own words go to standard error, and are dropped if that fails."""

    def __init__(self, output_format: str, language: str) -> None:
        self._format, self._language = output_format, language
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        self._said.add(text)
        with contextlib.suppress(OSError, ValueError):
            click.echo(f"torchmend: {printable(speaker(self._language)(text))}", err=True)

    def show(self, report: RunReport) -> None:
        if sys.stderr is not None:
            with contextlib.suppress(InputError), contextlib.redirect_stdout(sys.stderr):
                output.write("\n")
                output.show(report, self._format, self._language)

    def conclude(self, outcome: Outcome, destination: ReportFile | None) -> None:
        if (report := outcome.report) is None:
            return
        if (
            report.failed
            or self._format != "text"
            or any(one.ranks or one.frame or one.is_silent for one in report.findings)
        ):
            self.show(report)
        else:
            for line in (*(line for line in warning_lines(report) if line not in self._said), *report.notes):
                self.say(line)
        outcome.folder.keep(layout.REPORT, output.report_file_text(report, self._language))
        if destination is not None:
            try:
                destination.write(output.saved_text(report, self._language))
            except InputError as error:  # the job is over, and its status is what counts
                self.say(error.message)
        if report.folder and self._format == "text":
            again = shell.local_command("torchmend", "explain", report.folder)
            self.say(Text("the run is kept; to read it again, run `{command}`", command=again))


def _finite(_: click.Context, __: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter(str(value))
    return value


@click.command(
    "run",
    cls=options.Command,
    short_help=Text("Run it, and tell me why if it dies, hangs or crawls."),
    help=Text(
        "Run COMMAND unchanged, and say why if it dies, hangs or crawls. The exit status is the command's."
    ),
    examples=(
        "torchmend run --guard -- python train.py",
        "torchmend run --on-hang stop -- torchrun --nproc_per_node 8 train.py",
    ),
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
@click.option("--guard", is_flag=True, help=Text("Turn late CUDA errors into early, exact ones. Slower."))
@click.option(
    "--guard-steps",
    type=click.IntRange(0),
    default=100,
    metavar="N",
    help=Text("The steps that --guard checks. Default: 100. 0 means all."),
)
@click.option(
    "--watch-steps",
    type=click.IntRange(0),
    default=WATCH_STEPS,
    metavar="N",
    help=Text("The steps in which to look for training that learns wrongly. Default: 20. 0 means none."),
)
@click.option(
    "--hang-timeout",
    type=click.FloatRange(0),
    default=300,
    callback=_finite,
    metavar="SECONDS",
    help=Text("The time without progress that counts as a hang. Default: 300. 0 means never."),
)
@click.option(
    "--on-hang",
    type=click.Choice(["report", "stop"]),
    default="report",
    help=Text("Report a hang and go on waiting, or also stop the job. Default: report."),
)
@click.option(
    "--total-steps",
    type=click.IntRange(1, 1 << 50),
    metavar="N",
    help=Text("Project the time for this many steps."),
)
@options.report_file
@click.option(
    "--run-dir", metavar="DIR", help=Text("Where each run gets a folder. Default: .torchmend/runs.")
)
@click.option(
    "--keep-log",
    type=click.IntRange(0),
    default=64,
    metavar="MB",
    help=Text("How much of the output's start to keep, besides its last 8 MB. Default: 64."),
)
@options.repo
@machine_options.python
@options.output_format
@options.language
def command(
    words: tuple[str, ...],
    guard: bool,
    guard_steps: int,
    watch_steps: int,
    hang_timeout: float,
    on_hang: str,
    total_steps: int | None,
    report_file: str | None,
    run_dir: str | None,
    keep_log: int,
    repo: str | None,
    python: str | None,
    output_format: str,
    language: str,
) -> int:
    voice = _Voice(output_format, language)
    watch = Watch(
        hang_timeout=hang_timeout,
        stop_on_hang=on_hang == "stop",
        guard_steps=guard_steps if guard else None,
        watch_steps=watch_steps,
    )
    destination = None if report_file is None else ReportFile(report_file, words, new_folders=True)
    try:
        outcome = run(
            words,
            watch,
            say=voice.say,
            show=voice.show,
            repo=repo,
            python=python,
            run_dir=run_dir,
            total_steps=total_steps,
            log_bytes=keep_log << 20,
        )
    except CannotStartError as error:
        voice.say(error.message)
        return error.status
    voice.conclude(outcome, destination)
    if outcome.signal:
        die_of(outcome.signal)
    return exit_status(outcome.status)
