"""A result's tables, and the chart of its views."""

from typing import TYPE_CHECKING

import slicer
import vtk
from slicer.i18n import tr as _

from merit_staging.report.colours import class_colours
from MERITStagingLib import tabulate
from MERITStagingLib.scene.case import RESULT, ROLE, SceneCase

if TYPE_CHECKING:
    from merit_staging.result import Result

CHART = "chart"
_GREY = "#999999"
_BARS_SHARE = 0.7  # of the chart's width; Slicer draws the legend over the rest, at the top right


def store(case: SceneCase, result: "Result") -> None:
    """The result itself and its tables: all that changes with the prevalence."""
    case.ensure(RESULT, "vtkMRMLTextNode", _("MERIT result")).SetText(result.model_dump_json(indent=1))
    _fill(case, "probabilities", _("MERIT stage probabilities"), tabulate.probabilities(result))
    _fill(case, "views", _("MERIT view opinions"), tabulate.views(result))
    _fill(case, "sources", _("MERIT source opinions"), tabulate.sources(result))
    _fill(case, "measurements", _("MERIT measurements"), tabulate.measurements(result))
    _fill(case, "published", _("MERIT published values"), tabulate.published(result))


def chart(case: SceneCase, result: "Result") -> None:
    classes = (result.classes or []) if result.views else []
    columns = {f"Belief {name}": colour for name, colour in zip(classes, class_colours(len(classes)), strict=True)}
    columns |= {"Uncertainty": _GREY} if classes else {}
    for role in [node.GetAttribute(ROLE) for node in case.nodes() if node.IsA("vtkMRMLPlotSeriesNode")]:
        if role not in columns:
            case.remove(role)
    if not columns:
        case.remove(CHART)
        return
    node = case.ensure(CHART, "vtkMRMLPlotChartNode", _("MERIT belief and uncertainty"))
    node.SetXAxisTitle(_("View, by its row in the table of view opinions"))
    node.SetYAxisTitle(_("Belief or uncertainty"))
    node.SetLegendFontSize(12)
    node.SetXAxisRangeAuto(False)
    node.SetXAxisRange(0.5, 0.5 + len(result.views) / _BARS_SHARE)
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
        series.SetColor(*(part / 255 for part in bytes.fromhex(colour[1:])))
        node.AddAndObservePlotSeriesNodeID(series.GetID())


def _fill(case: SceneCase, role: str, label: str, rows: tabulate.Rows) -> None:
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
