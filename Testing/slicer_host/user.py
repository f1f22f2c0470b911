"""What a user does to a panel, and sees of it."""

import numpy as np
import slicer
from PySide6 import QtCore, QtGui, QtTest, QtWidgets

from slicer_host.application import PANEL_SIZE, start


def click(button):
    assert button.isEnabled() and button.isVisible(), f"{button.objectName()} cannot be clicked"
    button.click()
    start().settle()


def click_row(table, row):
    centre = QtCore.QPointF(table.visualItemRect(table.item(row, 0)).center())
    left, plain = QtCore.Qt.LeftButton, QtCore.Qt.NoModifier
    for kind in (QtCore.QEvent.MouseButtonPress, QtCore.QEvent.MouseButtonRelease):
        QtWidgets.QApplication.sendEvent(table.viewport(), QtGui.QMouseEvent(kind, centre, centre, left, left, plain))
    start().settle()


def press(panel, keys):
    """Type into the window, wherever its focus is, with no pause between the keys."""
    panel.parent.activateWindow()
    start().settle()
    for key in keys:
        target = QtWidgets.QApplication.focusWidget() or panel.parent
        QtTest.QTest.keyClick(target, QtCore.Qt.Key_Return if key == "\n" else key)
        start().settle()


def hold(panel, key):
    """Send the repeat of a key that has stayed down."""
    QtTest.QTest.simulateEvent(panel.parent, True, ord(key.upper()), QtCore.Qt.NoModifier, key, True)
    start().wait_until(lambda: not any(button.isDown() for button in shown(panel.parent, "QPushButton")))


def in_sight(panel, widget):
    """Whether all of it shows in the desktop's panel without scrolling."""
    frame, (width, height) = panel.parent, PANEL_SIZE
    frame.resize(width, frame.layout().totalHeightForWidth(width))
    start().settle()
    corner = widget.mapTo(frame, widget.property("rect").bottomRight())
    return widget.isVisible() and corner.x() < width and corner.y() < height


def choose(combo, label):
    """Pick the entry whose label starts so."""
    index = combo.findText(label, QtCore.Qt.MatchStartsWith)
    assert index >= 0, f"{combo.objectName()} offers no {label}"
    combo.setCurrentIndex(index)
    start().settle()


def choices(selector):
    """What a node selector lists."""
    box = selector.findChild(QtWidgets.QComboBox)
    return [box.itemText(index) for index in range(box.property("count"))]


def select(selector, node):
    selector.setCurrentNode(node)
    start().settle()


def type_path(edit, path):
    edit.setText(str(path))
    edit.editingFinished.emit()
    start().settle()


def wait(*bars):
    """Until these job bars are idle. Returns the errors that they show."""
    start().wait_until(lambda: not any(bar.job for bar in bars))
    return "".join(text(bar.ui.errorLabel) for bar in bars)


def text(widget):
    """Empty where the widget is hidden."""
    return widget.property("text") if widget.isVisible() else ""


def shown(parent, kind):
    """The visible widgets of one class, such as those that a panel makes as it needs them."""
    return [child for child in parent.findChildren(QtWidgets.QWidget) if child.inherits(kind) and child.isVisible()]


def rows(table):
    columns = range(table.property("columnCount"))
    return [[table.item(row, column).text() for column in columns] for row in range(table.property("rowCount"))]


def add_segmentation(volume, **masks):
    """A segmentation in the volume's own frame with a segment for each array, each in a layer of its own."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Drawn by the user")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, mask in masks.items():
        node.GetSegmentation().AddEmptySegment(name, name)
        node.GetSegmentation().SeparateSegmentLabelmap(name)
        paint(node, name, mask, volume)
    return node


def paint(node, segment_id, mask, volume):
    """Replace a segment as Segment Editor's effects do. `mask` is on the volume's voxels, in the volume's own frame."""
    carrier = slicer.vtkMRMLLabelMapVolumeNode()
    carrier.CopyOrientation(volume)
    slicer.util.updateVolumeFromArray(carrier, mask.astype(np.uint8))
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    labelmap = logic.CreateOrientedImageDataFromVolumeNode(carrier)
    labelmap.UnRegister(None)
    assert logic.SetBinaryLabelmapToSegment(labelmap, node, segment_id, logic.MODE_REPLACE, labelmap.GetExtent())
    start().settle()


def add_transform(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, float)))
    return node
