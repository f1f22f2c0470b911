"""Bring a case from a scene of an earlier release up to date. No other file of the panel knows of format 1."""

import json

from merit_staging.core import migrate_folders
from MERITStagingLib.scene.case import SceneCase


def upgrade(case: SceneCase) -> None:
    """Replace the node that held the whole report by one that holds its pictures."""
    if report := case.node("report"):
        case.keepPictures(json.dumps(migrate_folders.pictures(report.GetText())))
        case.remove("report")
