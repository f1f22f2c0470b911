"""The module's self-test, for Slicer's Self Tests module and for CTest."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.scene.case import SceneCase


class MERITStagingTest(ScriptedLoadableModuleTest):
    """Needs the Python packages, and installs nothing."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_stagesTheSimulatedPatient(self) -> None:
        logic = MERITStagingLogic()
        self.delayDisplay("Staging a simulated patient from its file")
        fromFile = logic.loadDemo()
        request = logic.request
        self.delayDisplay("Staging it again, from the scene")
        fromScene = logic.stage(request.volume, "demo", request.segmentation)
        assert fromFile.probabilities and fromScene.probabilities
        for stage, probability in fromFile.probabilities.items():
            self.assertAlmostEqual(fromScene.probabilities[stage], probability, places=3)
        case = SceneCase.of(request.volume)
        assert case
        for role in ("segmentation", "evidence", "probabilities", "views", "measurements", "chart", "box0"):
            self.assertIsNotNone(case.node(role), role)
        self.delayDisplay("Test passed")
