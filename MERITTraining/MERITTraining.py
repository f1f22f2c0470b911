"""The MERIT Training module. Slicer finds its widget, logic and test here by name."""

from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from MERITTrainingLib.logic import MERITTrainingLogic
from MERITTrainingLib.selftest import MERITTrainingTest
from MERITTrainingLib.widget import MERITTrainingWidget

__all__ = ["MERITTraining", "MERITTrainingLogic", "MERITTrainingTest", "MERITTrainingWidget"]


class MERITTraining(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MERIT Training")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["MERITStaging"]
        parent.contributors = ["SlicerMERIT contributors"]
        parent.helpText = _(
            "<p>Trains a fibrosis staging model, or a segmenter, on your own cohort. <b>Research use only.</b></p>"
            "<p>Choose a table with the columns <code>case, image, stage</code> and optionally "
            "<code>mask, patient, centre</code>. Look over its check, choose a run folder, and start. A cancelled run "
            "resumes from its last finished epoch. When it ends, read the evaluation before you use the model.</p>"
            "<p>Training needs PyTorch: choose a Python environment that has it, or, except on macOS, add the "
            "PyTorch extension. To install the other packages offline, copy their "
            "wheels to a folder and run this in the Python console:<br>"
            "<code>from MERITTraining import MERITTrainingLogic; MERITTrainingLogic().install(folder)</code><br>"
            "The manual is docs/slicer.md in the extension's source.</p>"
        )
        parent.acknowledgementText = _(
            "The method is MERIT: multi-view evidential learning for reliable and interpretable liver fibrosis "
            "staging, by Liu et al."
        )
