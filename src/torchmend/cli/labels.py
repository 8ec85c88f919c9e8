"""`torchmend labels`."""

import os
from typing import Any, get_args

import click

from torchmend.cli import options, output, progress
from torchmend.commands.labels import PREVIEW_NAME, labels
from torchmend.model.errors import InputError
from torchmend.model.labels import NAMED_FILES, Kind
from torchmend.model.text import Text
from torchmend.report import labels as rendering


def _ignore_index(word: str) -> int | None:
    try:
        return None if word.lower() == "none" else int(word)
    except ValueError:
        raise InputError(Text("--ignore-index takes a number or `none`, not `{word}`", word=word)) from None


@click.command(
    "labels",
    cls=options.Command,
    short_help=Text("Do my labels fit the model?"),
    help=Text(
        "Read every segmentation mask, or YOLO or COCO annotation, in PATH as a loader would. Show a "
        "histogram of the values, and name the files that would crash a run or teach it nothing."
    ),
    examples=(
        "torchmend labels data/masks --classes 21 --preview bad.png",
        "torchmend labels data/masks --classes 2 --threshold 128 --repair fixed",
        "torchmend labels data/labels --classes 80 --map 1-80=0-79 --repair fixed",
    ),
)
@click.argument("path", metavar="PATH")
@click.option(
    "--classes",
    type=int,
    required=True,
    metavar="N",
    help=Text("The model's number of classes. For masks, count the background."),
)
@click.option(
    "--ignore-index",
    default="255",
    metavar="N|none",
    help=Text("The mask value that the loss skips. Default: 255."),
)
@click.option("--kind", type=click.Choice(get_args(Kind)), help=Text("Default: told from the files."))
@click.option("--images", metavar="DIR", help=Text("The images, to compare sizes. Default: beside PATH."))
@click.option("--suffix", metavar="END", help=Text("Only files whose names end so, such as _mask.png."))
@click.option(
    "--reduce-zero-label", is_flag=True, help=Text("The loader ignores 0, and lowers the rest by 1.")
)
@click.option("--raw-ids", is_flag=True, help=Text("The loader takes COCO's category ids as labels."))
@click.option(
    "--preview",
    is_flag=False,
    flag_value=PREVIEW_NAME,
    default=None,
    metavar="[FILE]",
    help=Text("Draw the offending pixels to a PNG. Default: labels-preview.png."),
)
@click.option(
    "--repair", metavar="OUT", help=Text("Write corrected copies to this new folder, and check them.")
)
@click.option(
    "--map",
    "mapping",
    multiple=True,
    metavar="OLD=NEW",
    help=Text(
        "Change values: 255=1, 1-20=0-19, #ff0000=1 or other=255. Repeatable. Without --repair, only judge "
        "the result."
    ),
)
@click.option(
    "--threshold", type=int, metavar="N", help=Text("In place of --map: from N up is 1, the rest 0.")
)
@click.option("--invert", is_flag=True, help=Text("With --threshold: dark is the foreground."))
@click.option(
    "--resize", is_flag=True, help=Text("With --repair: also resize masks of another aspect ratio.")
)
@click.option(
    "--max-files",
    type=int,
    default=NAMED_FILES,
    metavar="N",
    help=Text("How many files JSON names for each finding. Default: 1000."),
)
@click.option("--jobs", type=int, metavar="N", help=Text("Files read at once. Default: one for each core."))
@options.output_format
@options.language
def command(output_format: str, language: str, ignore_index: str, **arguments: Any) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core
    with progress.of_files(language) as advance:
        report = labels(**arguments, ignore_index=_ignore_index(ignore_index), progress=advance)
    return output.show(report, output_format, language, rendering)
