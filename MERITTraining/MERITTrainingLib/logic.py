"""All that the panel does, without dialogs. Failures raise `MeritError`; the window keeps working during a call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from merit_staging.core.files import PathLike
from merit_staging.core.progress import Progress, silent
from MERITStagingLib import install, models, settings
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.process import absolute
from MERITTrainingLib import training


class MERITTrainingLogic(ScriptedLoadableModuleLogic):
    def install(self, wheels: PathLike | None = None) -> None:
        """Install the missing packages other than PyTorch, from the folder `wheels` alone if one is given."""
        BackgroundJob(install.steps(training.needs(), absolute(wheels) if wheels else None)).wait()

    def usePython(self, environment: PathLike | None) -> None:
        """From now on train in this Python environment, given by its folder or its program; with None, in Slicer's."""
        settings.write(settings.TRAINING_PYTHON, absolute(environment) if environment else None)

    def check(self, cohort: PathLike, columns: Mapping[str, str] | None = None) -> dict[str, Any]:
        """The findings of `merit check --json`: counts by stage and centre, and each case's problem."""
        return BackgroundJob(training.check(absolute(cohort), columns)).wait()

    def train(self, cohort: PathLike, out: PathLike, *, progress: Progress = silent, **options: Any) -> Path:
        """Train a staging model, or resume it, and return its file. `options` are those of `merit train`."""
        return self._train("train", cohort, out, progress, options)

    def trainSegmenter(self, cohort: PathLike, out: PathLike, *, progress: Progress = silent, **options: Any) -> Path:
        """As `train`, with the options of `merit train-segmenter`."""
        return self._train("train-segmenter", cohort, out, progress, options)

    def history(self, out: PathLike) -> training.History:
        """The metrics behind the panel's curves."""
        return training.history(absolute(out))

    def offerModel(self, path: PathLike) -> None:
        """Add a finished run's model to MERIT Staging, and choose it there."""
        source = str(models.source(path))
        models.add(source)
        MERITStagingLogic().selectModel(source)

    def _train(
        self, command: str, cohort: PathLike, out: PathLike, progress: Progress, options: dict[str, Any]
    ) -> Path:
        job = BackgroundJob(training.train(command, absolute(cohort), absolute(out), options))
        job.onProgress.append(progress)
        return job.wait()
