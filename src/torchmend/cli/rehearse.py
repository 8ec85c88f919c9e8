"""`torchmend rehearse`. Standard output is the command's, so the report goes to standard error."""

import contextlib
import signal
import sys
from typing import Any

import click

from torchmend.cli import machine_options, options, output, rehearsal_options
from torchmend.cli.report_file import ReportFile
from torchmend.i18n.language import speaker
from torchmend.model.text import Text
from torchmend.report import rehearsal as rendering


@click.command(
    "rehearse",
    cls=options.Command,
    context_settings={"allow_interspersed_args": False},
    examples=(
        'torchmend rehearse --gpu "2xRTX 3090" -- python train.py',
        "torchmend rehearse --gpu 8xH100 --shapes-only -- torchrun --nproc-per-node 8 train.py",
        "torchmend rehearse --gpu T4 --largest -- python train.py --batch-size {N}",
    ),
    short_help=Text("Would it survive on those GPUs?"),
    help=Text(
        "Run COMMAND, unchanged, on virtual GPUs on this machine's CPU, and stop it after a few optimiser "
        "steps. It runs in a sandbox, so your files stay as they are. The report goes to standard error."
    ),
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND")
@options.gpu
@rehearsal_options.shared
@click.option("--largest", is_flag=True, help=Text("Find the largest batch that fits; see the last example."))
@click.option("--repo", metavar="DIR", help=Text("Also judge this source, as check does."))
@machine_options.python
@machine_options.machine
@options.driver
@options.output_format
@options.language
def command(report_file: str | None, output_format: str, language: str, **arguments: Any) -> int:
    from torchmend.commands.rehearse import rehearse

    say = speaker(language)
    destination = None if report_file is None else ReportFile(report_file, arguments["command"])

    def announce(sentence: str) -> None:
        click.echo(f"torchmend: {say(sentence)}", err=True)

    before = {  # so the job ends too; under `nohup` a hang-up stays ignored
        number: signal.signal(number, lambda number, _: sys.exit(128 + number))
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT") and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        report = rehearse(**arguments, announce=announce)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    with contextlib.redirect_stdout(sys.stderr):
        output.show(report, output_format, language, rendering)
    if destination:
        destination.write(output.saved_text(report, language, rendering))
    return report.status
