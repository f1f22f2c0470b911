"""A result's tables, and the chart of its views."""

from typing import TYPE_CHECKING

import slicer
import vtk
from slicer.i18n import tr as _

from MERITStagingLib import tabulate
from MERITStagingLib.scene.case import RESULT, ROLE, Case

if TYPE_CHECKING:
    from merit_staging.result import Result

CHART = "chart"
# Okabe and Ito's colours, from cool for the lowest class to warm for the highest.
_CLASS_COLOURS = ((0.0, 0.45, 0.70), (0.34, 0.71, 0.91), (0.90, 0.62, 0.0), (0.84, 0.37, 0.0))
_GREY = (0.6, 0.6, 0.6)


def store(case: Case, result: "Result") -> None:
    """The result itself and its tables: all that changes with the prevalence."""
    case.ensure(RESULT, "vtkMRMLTextNode", _("MERIT result")).SetText(result.model_dump_json(indent=1))
    _fill(case, "probabilities", _("MERIT stage probabilities"), tabulate.probabilities(result))
    _fill(case, "views", _("MERIT view opinions"), tabulate.views(result))
    _fill(case, "measurements", _("MERIT measurements"), tabulate.measurements(result))


def chart(case: Case, result: "Result") -> None:
    classes = (result.classes or []) if result.views else []
    colours = _CLASS_COLOURS if len(classes) == len(_CLASS_COLOURS) else _CLASS_COLOURS[::3]
    columns = {f"Belief {name}": colour for name, colour in zip(classes, colours, strict=False)}
    columns |= {"Uncertainty": _GREY} if classes else {}
    for role in [node.GetAttribute(ROLE) for node in case.nodes() if node.IsA("vtkMRMLPlotSeriesNode")]:
        if role not in columns:
            case.remove(role)
    if not columns:
        case.remove(CHART)
        return
    node = case.ensure(CHART, "vtkMRMLPlotChartNode", _("MERIT belief and uncertainty"))
    node.SetXAxisTitle(_("View (1 to 9 local, 10 global)"))
    node.SetYAxisTitle(_("Belief or uncertainty"))
    node.SetYAxisRangeAuto(False)
    node.SetYAxisRange(0, 1)
    node.RemoveAllPlotSeriesNodeIDs()
    for column, colour in columns.items():
        series = case.ensure(column, "vtkMRMLPlotSeriesNode", column)
        series.SetPlotType(slicer.vtkMRMLPlotSeriesNode.PlotTypeScatterBar)
        series.SetAndObserveTableNodeID(case.node("views").GetID())
        series.SetXColumnName("Number")
        series.SetYColumnName(column)
        series.SetLabelColumnName("View")
        series.SetColor(*colour)
        node.AddAndObservePlotSeriesNodeID(series.GetID())


def _fill(case: Case, role: str, label: str, rows: tabulate.Rows) -> None:
    if not rows:
        case.remove(role)
        return
    node = case.ensure(role, "vtkMRMLTableNode", label)
    modifying = node.StartModify()
    node.RemoveAllColumns()
    for name, first in rows[0].items():
        isText = isinstance(first, str)
        column = vtk.vtkStringArray() if isText else vtk.vtkDoubleArray()
        column.SetName(name)
        for row in rows:
            column.InsertNextValue(row[name] if isText else round(row[name], 4))
        node.GetTable().AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    node.Modified()
    node.EndModify(modifying)
