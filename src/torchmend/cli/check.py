"""`torchmend check`."""

import click

from torchmend.cli import machine_options, options, output, progress
from torchmend.commands.check import check, check_latest
from torchmend.model.errors import InputError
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
@click.option(
    "--latest",
    is_flag=True,
    help=Text("Judge only the source, against the newest torch, Python and libraries."),
)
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
    latest: bool,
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
    if latest:
        if config or python or machine or deep or driver:
            raise InputError(
                Text(
                    "--latest looks at no environment, so it cannot go with --python, --machine, --driver, "
                    "--deep or --config"
                )
            )
        report = check_latest(
            repo or ".", gpus=gpus, python_version=python_version, ignore=ignore, silence=silence
        )
        return output.show(report, output_format, language)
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
