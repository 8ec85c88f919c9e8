"""Reads a repository for `check`, `explain`, `fix` and `rehearse`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchmend.commands.arguments import PathLike, listed
from torchmend.evidence.repo.silences import from_options
from torchmend.evidence.repo.source import source_of
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.walk import walk
from torchmend.model.source import Source


def open_repository(repo: PathLike, ignore: str | Iterable[str] = ()) -> Texts:
    """Lists the files, without those under the paths in `ignore`. Raises InputError for a bad path."""
    return Texts(walk(repo, listed(ignore)))


def read_repository(texts: Texts, silence: str | Iterable[str] = (), command: Sequence[str] = ()) -> Source:
    """`silence` holds values of `--silence`. Raises InputError for a bad one.

    If `command` starts one of the repository's scripts, that is the main entry point.
    """
    if not (values := listed(silence)):
        return source_of(texts, command)
    from torchmend.causes.catalogue import all_causes  # loads every cause

    silences = from_options(values, texts.tree, all_causes())
    source = source_of(texts, command)
    return replace(source, silences=source.silences | silences)
