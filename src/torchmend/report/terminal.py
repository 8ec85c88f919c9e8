"""Lays out labelled lines and tables for a terminal, in which a Chinese character is two columns wide."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click
from rich.cells import cell_len

from torchmend.i18n.language import Say
from torchmend.model.findings import Help
from torchmend.model.text import printable

# A line may break after a space, or around a Chinese character, but not before its punctuation.
_PIECE = (
    r"(?:[\u3400-\u9fff]|[^\s\u3400-\u9fff]+)[，。；：、）]* *| +"  # slow to compile, and JSON needs none
)


def column(cells: Sequence[str], gap: int = 2) -> list[str]:
    """Pads the cells to one width, with `gap` spaces after the widest."""
    width = max(map(cell_len, cells)) + gap
    return [cell + " " * (width - cell_len(cell)) for cell in cells]


def table(rows: Iterable[Sequence[str]], left: int) -> list[str]:
    """Returns lines of one width. The column numbered `left` is aligned left, and the others right."""
    # Importing these adds 14% to explaining a short log, so only a report with a table pays for it.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    for number, one in enumerate(grid.columns):
        one.justify = "left" if number == left else "right"
    lines = Console(width=1000).render_lines(grid, pad=False)
    return ["".join(segment.text for segment in line) for line in lines if line]


@dataclass(frozen=True)
class Terminal:
    width: int | None = None  # None: lines are not wrapped
    colour: bool = False
    is_brief: bool = False  # only what stops the run is shown
    height: int = 36  # the lines that a brief report tries to keep to

    def paint(self, text: str, colour: str) -> str:
        if not self.colour or not text.strip():
            return text
        return click.style(text, bold=True) if colour == "bold" else click.style(text, fg=colour)

    def rows(self, lines: Iterable[str]) -> int:
        """A command is not wrapped by us, but it is by the screen."""
        widths = (cell_len(click.unstyle(line)) for line in lines)
        return sum(max(-(-one // self.width), 1) if self.width else 1 for one in widths)

    def labelled(self, label: str, text: str, colour: str = "bold", hang: int | None = None) -> Iterator[str]:
        """Wraps `text` after `label`. Further lines begin where the text does, or at column `hang`.

        rich wraps at spaces, which left a third of a line empty in 54 of our 252 long Chinese sentences.
        This does so in 5.
        """
        hang = cell_len(label) if hang is None else hang
        lead, line, used = self.paint(label, colour), "", cell_len(label)
        for piece in re.findall(_PIECE, printable(text)):
            if self.width and line and used + cell_len(piece.rstrip()) > self.width:
                yield lead + line.rstrip()
                lead, line, used = " " * hang, "", hang
            line += piece
            used += cell_len(piece)
        yield lead + line.rstrip()

    def section(self, heading: str, steps: Iterable[Help], say: Say, mark: str = "  - ") -> Iterator[str]:
        """Lays out a heading and its steps. A command is never wrapped."""
        yield from ("", self.paint(say(heading), "bold"))
        for step in steps:
            yield from self.labelled(mark, say(step.text))
            yield from (f"      {printable(line)}" for line in (step.command or "").split("\n") if line)
