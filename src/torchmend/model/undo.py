"""What `fix --undo` did."""

from dataclasses import dataclass

from torchmend.model.findings import Report


@dataclass(frozen=True)
class Undone:
    paths: tuple[str, ...]  # of the files that were restored or removed
    interrupted: bool  # the apply, or an earlier undo of it, had been cut short
    earlier: int  # applies that can still be undone
    packages: tuple[str, ...] = ()  # those that `mend` had added, replaced or removed


@dataclass(frozen=True, kw_only=True)
class UndoReport(Report):
    """The notes say in words what `undone` holds."""

    undone: Undone | None  # None if there was nothing to undo

    def own_data(self) -> dict[str, object]:
        done = self.undone
        return {
            "undone": done
            and {
                "files": done.paths,
                "packages": done.packages,
                "interrupted": done.interrupted,
                "earlier": done.earlier,
            }
        }
