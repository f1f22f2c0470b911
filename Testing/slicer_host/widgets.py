"""Stand-ins for Slicer's widgets, with the habits of the real ones that a panel can trip over."""

from PySide6 import QtCore, QtUiTools, QtWidgets


def _stored(kind, name):
    """A Qt property that a .ui file can set."""
    return QtCore.Property(kind, lambda self: self._values[name], lambda self, value: self._store(name, value))


class qMRMLWidget(QtWidgets.QWidget):
    """It does not hand its scene on to its children."""

    def setMRMLScene(self, scene):
        self._scene = scene


class ctkCollapsibleButton(QtWidgets.QWidget):
    """A header over the children, which it hides and shows again."""

    text = _stored(str, "text")
    collapsed = _stored(bool, "collapsed")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._values = {"text": "", "collapsed": False}
        self._header = QtWidgets.QPushButton(self)
        self._header.setStyleSheet("text-align: left; padding-left: 6px")
        self._header.clicked.connect(lambda: self._store("collapsed", not self._values["collapsed"]))
        self.setContentsMargins(0, 24, 0, 0)

    def _store(self, name, value):
        self._values[name] = value
        collapsed = self._values["collapsed"]
        self._header.setText(f"{'▸' if collapsed else '▾'}  {self._values['text']}")
        self.setMinimumHeight(24 if collapsed else 0)
        self.setMaximumHeight(24 if collapsed else 2**24 - 1)

    def resizeEvent(self, event):
        self._header.setGeometry(0, 0, event.size().width(), 24)


class qMRMLSortFilterProxyModel(QtCore.QObject):
    hiddenNodeIDs = _stored("QStringList", "hiddenNodeIDs")

    def __init__(self, changed):
        super().__init__()
        self._values, self._changed = {"hiddenNodeIDs": []}, changed

    def _store(self, name, value):
        if value != self._values[name]:
            self._values[name] = value
            self._changed()


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Disabled and empty until it has a scene. It lists subclasses, such as label maps among scalar volumes, unless
    told not to, and picks a node by itself only where add, remove and none are all off. Renaming its node signals that
    node anew, since the real one listens to its combo box's text.
    """

    currentNodeIDChanged = QtCore.Signal(str)
    nodeTypes = _stored("QStringList", "nodeTypes")
    showChildNodeTypes = _stored(bool, "showChildNodeTypes")
    noneEnabled = _stored(bool, "noneEnabled")
    noneDisplay = _stored(str, "noneDisplay")
    addEnabled = _stored(bool, "addEnabled")
    removeEnabled = _stored(bool, "removeEnabled")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._values = {"nodeTypes": [], "noneEnabled": False, "noneDisplay": "None"}
        self._values |= dict.fromkeys(("showChildNodeTypes", "addEnabled", "removeEnabled"), True)
        self._scene, self._current, self._tags = None, "", []
        self._watched = []
        self._filter = qMRMLSortFilterProxyModel(self._list_nodes)
        self._box = QtWidgets.QComboBox()
        self._box.activated.connect(lambda index: self._select(self._box.itemData(index)))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)
        self.setEnabled(False)

    def _store(self, name, value):
        self._values[name] = value

    def setMRMLScene(self, scene):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        self._scene, self._tags = scene, []
        self.setEnabled(scene is not None)
        if scene:
            events = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent
            self._tags = [scene.AddObserver(event, self._list_nodes) for event in events]
            self._list_nodes()

    def sortFilterProxyModel(self):
        return self._filter

    def currentNode(self):
        return self._scene.GetNodeByID(self._current) if self._current else None

    def setCurrentNodeID(self, node_id):
        self._select(node_id if self._box.findData(node_id) >= 0 else "")

    def setCurrentNode(self, node):
        self.setCurrentNodeID(node.GetID() if node else "")

    def _accepts(self, node):
        kinds = self._values["nodeTypes"]
        matches = any(map(node.IsA, kinds)) if self._values["showChildNodeTypes"] else node.GetClassName() in kinds
        return matches and not node.GetHideFromEditors() and node.GetID() not in self._filter.property("hiddenNodeIDs")

    def _list_nodes(self, *_):
        if not self._scene or self._scene.IsBatchProcessing():
            return
        nodes = {node.GetID(): node.GetName() for node in self._scene.GetNodes() if self._accepts(node)}
        self._box.clear()
        if self._values["noneEnabled"]:
            self._box.addItem(self._values["noneDisplay"], "")
        for node_id, name in nodes.items():
            self._box.addItem(name, node_id)
        picks = not any(self._values[name] for name in ("addEnabled", "removeEnabled", "noneEnabled"))
        self._select(self._current if self._current in nodes else next(iter(nodes), "") if picks else "")

    def _select(self, node_id):
        self._box.setCurrentIndex(self._box.findData(node_id))
        if node_id != self._current:
            self._current = node_id
            for node, tag in self._watched:
                node.RemoveObserver(tag)
            node = self.currentNode()
            self._watched = [(node, node.AddObserver("ModifiedEvent", self._follow_name))] if node else []
            self.currentNodeIDChanged.emit(node_id)

    def _follow_name(self, node, _event):
        if self._scene and node.GetName() != self._box.property("currentText"):
            self._box.setItemText(self._box.property("currentIndex"), node.GetName())
            self.currentNodeIDChanged.emit(self._current)


class QUiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for kind in (qMRMLWidget, qMRMLNodeComboBox, ctkCollapsibleButton):
            self.registerCustomWidget(kind)
