"""The host must fail where Slicer's PythonQt would, or passing on it proves little."""

import pytest
import qt
import slicer
from slicer_host.widgets import qMRMLNodeComboBox


@pytest.mark.parametrize(
    "idiom",
    [
        "qt.QLineEdit().text",
        "qt.QLineEdit().text()",
        "qt.QSpinBox().value()",
        "qt.QComboBox().count()",
        "qt.QComboBox().currentData()",
        "qt.QTableWidget().rowCount()",
        "qt.QPushButton().enabled = False",
        "qt.QPushButton().mine = 1",
        "qt.QPushButton(text='x')",
        "qt.QPushButton().connect('clicked(bool)', print)",
        "bytes(qt.QByteArray(b'7'))",
    ],
)
def test_refuses_idioms_that_differ_between_the_bindings(idiom):
    with pytest.raises(TypeError):
        exec(idiom, {"qt": qt})


def test_an_exception_in_a_slot_fails_the_test(app):
    button = qt.QPushButton()
    button.clicked.connect(lambda *_: 1 / 0)
    button.click()
    with pytest.raises(ZeroDivisionError):
        app.settle()


@pytest.mark.parametrize(("switched_off", "picks"), [(["addEnabled"], False), (["addEnabled", "removeEnabled"], True)])
def test_a_selector_lists_label_maps_and_picks_only_without_menu_entries(app, switched_off, picks):
    selector = qMRMLNodeComboBox()
    selector.setProperty("nodeTypes", ["vtkMRMLScalarVolumeNode"])
    for name in switched_off:
        selector.setProperty(name, False)
    selector.setMRMLScene(slicer.mrmlScene)
    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    assert (selector.currentNode() is labels) == picks
    selector.setMRMLScene(None)
