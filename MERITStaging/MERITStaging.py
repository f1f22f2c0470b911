"""The MERIT Staging module. Slicer finds its widget, logic and test here by name."""

from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.panel.widget import MERITStagingWidget
from MERITStagingLib.selftest import MERITStagingTest

__all__ = ["MERITStaging", "MERITStagingLogic", "MERITStagingTest", "MERITStagingWidget"]


class MERITStaging(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MERIT Staging")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["Colors", "Markups", "Plots", "Segmentations", "Tables", "Texts", "Volumes"]
        parent.contributors = ["SlicerMERIT contributors"]
        parent.helpText = _(
            "<p>Stages liver fibrosis from MRI and blood values, and says how reliable the answer is. "
            "<b>Research use only.</b></p>"
            "<p>Choose a scan and a model, and click Stage. Without a model, the liver and spleen are segmented and "
            "measured. To see a whole result at once, click <i>Try a simulated patient</i>. The demo model says "
            "nothing about real patients: train a model on your own cohort in MERIT Training.</p>"
            "<p>The first run offers to install some Python packages. To install them offline, copy their wheels to "
            "a folder and run this in the Python console:<br>"
            "<code>from MERITStaging import MERITStagingLogic; MERITStagingLogic().install(folder)</code><br>"
            "The manual is docs/slicer.md in the extension's source.</p>"
        )
        parent.acknowledgementText = _(
            "The method is MERIT: multi-view evidential learning for reliable and interpretable liver fibrosis "
            "staging, by Liu et al. The bundled segmenter was trained on public data, including CHAOS by Kavur et al., "
            "and is for non-commercial use (CC BY-NC-SA 4.0)."
        )
