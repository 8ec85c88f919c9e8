"""`check REPO --config FILE`: the labels that a config names."""

import os
from dataclasses import replace

from torchmend.commands.labels import free_folder
from torchmend.evidence.labels import scan
from torchmend.evidence.labels.config import configured
from torchmend.model.labels import Survey
from torchmend.model.observations import Labels


def labels_of(repo: str, config: str, progress: scan.Progress | None) -> Labels:
    found, name = configured(repo, config)
    surveys: list[tuple[Survey, str | None]] = []
    for source in found.sources:
        survey = scan.survey(source, progress=progress)
        if source.kind == "yolo" and source.listed_in:  # its labels may lie anywhere
            surveys.append((replace(survey, source=replace(source, path=source.listed_in)), None))
        else:
            surveys.append((survey, free_folder(source.path)))
    return Labels(surveys, found, name, os.path.join(os.path.normpath(repo), ""))
