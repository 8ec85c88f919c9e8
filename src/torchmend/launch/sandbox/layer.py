"""What the keeper is asked to do, and what it needs of a way to protect the user's files."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchmend.launch.sandbox.writes import Write
from torchmend.model.rehearsal import Change


@dataclass
class Order:
    layer: str
    command: list[str]
    env: dict[str, str]
    folder: str  # the working folder
    scratch: str  # the keeper removes it
    shared: str  # the folder in `scratch` through which the job and torchmend talk
    site: str  # the folder that must stay on each Python's path
    caches: list[str]  # where downloads may stay


class Layer:
    """This one protects nothing. Making another raises OSError where the machine does not allow it."""

    watches_writes = needs_listener = False
    prefix = ""  # what the job's paths to the user's files begin with

    def __init__(self, order: Order) -> None:
        self.order = order

    def bind_thread(self) -> None:
        """Runs in the thread that starts the job."""

    def before_write(self, write: Write) -> bool:
        """Tells whether the write may go on."""
        return True

    def before_entering(self, folder: str) -> None:
        """Runs before the job makes that its working folder."""

    def before_program(self, path: str) -> None:
        """Runs before the job starts that program."""

    def finish(self) -> Iterator[Change]:
        """Yields what the job changed. It runs once the job is over."""
        return iter(())
