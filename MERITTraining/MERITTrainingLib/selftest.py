"""The module's self-test, for Slicer's Self Tests module and for CTest."""

from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from MERITStagingLib import install, staging
from MERITStagingLib.job import BackgroundJob, Steps
from MERITTrainingLib.logic import MERITTrainingLogic
from MERITTrainingLib.training import meritTraining, needs


class MERITTrainingTest(ScriptedLoadableModuleTest):
    """Needs the Python packages and PyTorch, and installs nothing."""

    def test_trainsOnSimulatedPatients(self) -> None:
        logic = MERITTrainingLogic()
        with staging.jobFolder() as folder:
            cohort, run = Path(folder, "cohort", "cohort.csv"), Path(folder, "run")
            self.delayDisplay("Simulating a small cohort")
            BackgroundJob(_simulate(cohort.parent)).wait()
            self.delayDisplay("Training for one epoch")
            model = logic.train(cohort, run, task="cirrhosis", epochs=1, folds=1, weights="none", device="cpu")
            self.assertTrue(model.is_file())
            self.assertGreater(next(iter(logic.history(run).values()))[0]["loss"], 0)
        self.delayDisplay("Test passed")


def _simulate(out: Path) -> Steps[None]:
    install.require(needs())
    yield meritTraining("simulate", cases=8, out=out)
