"""Slicer for tests: its real core from PyPI, with PySide6 standing in for the desktop shell.

core         the real MRML scene, module logics and slice logic
binding      `qt`, refusing the idioms that fail in Slicer's PythonQt
widgets      stand-ins for the three Slicer widgets that the panels use
application  `slicer.app`, the scripted-module base classes, dialogs and module loading
cli          the runner of CLI modules
views        off-screen pictures of the slice and 3D views, by Slicer's own displayable managers
"""
