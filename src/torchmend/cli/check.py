"""`torchmend check`."""

import click

from torchmend.cli import machine_options, options, output, progress
from torchmend.commands.check import check
from torchmend.model.text import Text


@click.command(
    "check",
    cls=options.Command,
    examples=(
        "torchmend check",
        "torchmend check . --python ~/envs/train --gpu 2xV100",
    ),
    short_help=Text("Will it fail here?"),
    help=Text(
        "Judge this machine and a Python environment, by default that of the python on PATH, without "
        "importing torch. With REPO, also read its source, scripts and configs, running none of them."
    ),
)
@click.argument("repo", required=False, metavar="[REPO]")
@click.option("--config", metavar="FILE", help=Text("An mmseg or YOLO config: also check its labels."))
@machine_options.python
@machine_options.machine
@machine_options.deep
@options.gpu
@options.driver
@options.python_version
@options.ignore
@options.silence
@options.output_format
@options.language
def command(
    repo: str | None,
    config: str | None,
    python: str | None,
    machine: str | None,
    deep: bool,
    gpus: tuple[str, ...],
    driver: str | None,
    python_version: str | None,
    ignore: tuple[str, ...],
    silence: tuple[str, ...],
    output_format: str,
    language: str,
) -> int:
    with progress.of_files(language) as label_progress:
        report = check(
            repo,
            python=python,
            machine=machine,
            gpus=gpus,
            driver=driver,
            python_version=python_version,
            deep=deep,
            config=config,
            label_progress=label_progress,
            ignore=ignore,
            silence=silence,
            progress=progress.of_trials(language),
        )
    return output.show(report, output_format, language)
