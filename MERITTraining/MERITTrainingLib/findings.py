"""A cohort's check, as the panel shows it."""

from typing import Any

from slicer.i18n import tr as _

from MERITStagingLib.panel import controls


class CohortFindings:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._counts, self._problems = (
            controls.RowTable(ui.countsTable, 8),
            controls.RowTable(ui.problemsTable, 5, wide=1),
        )

    def show(self, check: dict[str, Any] | None) -> None:
        self._ui.checkBox.setVisible(check is not None)
        if check is None:
            return
        summary = _("{usable} of {cases} cases can be used: {patients} patients, {with_mask} cases with a mask.")
        simulated = [_("The cohort is simulated.")] * check["simulated"]
        self._ui.checkLabel.setText(" ".join([summary.format(**check), *simulated, *check["notes"]]))
        columns = {stage: stage for stage in check["by_stage"] if stage != "unstaged"}
        columns |= {"unstaged": _("No stage")} if check["by_stage"]["unstaged"] else {}
        groups = [*check["by_centre"].items()] if len(check["by_centre"]) > 1 else []
        counts = [[name, *(str(by[key]) for key in columns)] for name, by in (*groups, (_("All"), check["by_stage"]))]
        self._counts.show([_("Centre"), *columns.values()], counts)
        problems = [[found["case"], found["message"]] for found in check["problems"]]
        problems += [[", ".join(names), _("These cases have the same image.")] for names in check["same_image"]]
        problems += [[found["case"], found["message"]] for found in check["warnings"]]
        self._problems.show([_("Case"), _("Problem")], problems)
