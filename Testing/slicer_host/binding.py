"""PySide6 in the role of Slicer's `qt`, narrowed to the idioms that mean the same in PythonQt."""

import types

from PySide6 import QtCore, QtGui, QtWidgets

# Qt calls these by name on every widget.
_VIRTUAL = {"sizeHint", "minimumSizeHint"}


class WrongIdiomError(TypeError):
    pass


def _refusal(message):
    def refuse(*_):
        raise WrongIdiomError(message)

    return refuse


def _hide_property_getters(kind):
    """`label.text` is a string in PythonQt and a method in PySide6, so neither `.text` nor `.text()` is portable."""
    meta = kind.staticMetaObject
    for index in range(meta.propertyOffset(), meta.propertyCount()):
        name = meta.property(index).name()
        if name in vars(kind) and name not in _VIRTUAL:
            setattr(kind, name, property(_refusal(f'Write .property("{name}"), not .{name}')))


def _set_attribute(widget, name, value):
    """The stand-ins keep their state under private names; PySide6 hangs signals and .ui children on a widget."""
    is_child = isinstance(value, QtCore.QObject) and value.objectName() == name
    if not (name.startswith("_") or is_child or isinstance(value, QtCore.SignalInstance)):
        raise WrongIdiomError(f"Call a setter, not .{name} = ...; widgets take no attributes of your own")
    vars(widget)[name] = value


def _refuse_keywords(kind):
    construct = kind.__init__

    def __init__(self, *arguments, **keywords):
        if keywords:
            raise WrongIdiomError("Call setters after construction, not constructor keywords")
        construct(self, *arguments)

    kind.__init__ = __init__


def make_qt():
    qt = types.ModuleType("qt")
    for package in (QtCore, QtGui, QtWidgets):
        vars(qt).update({name: getattr(package, name) for name in dir(package) if name.startswith("Q")})
    for kind in vars(qt).values():
        if isinstance(kind, type) and issubclass(kind, QtWidgets.QWidget | QtCore.QTimer):
            _hide_property_getters(kind)
            _refuse_keywords(kind)
            kind.__setattr__ = _set_attribute
    QtCore.QByteArray.__bytes__ = _refusal("Write .data(), not bytes(...)")
    QtCore.QObject.name = property(lambda self: self.objectName())  # slicer.util.childWidgetVariables reads it
    return qt
