"""The real scene and module logics, wired as the application wires them."""

import sys
import types
from pathlib import Path

import slicer
import vtk

LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Data": slicer.vtkSlicerDataModuleLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
}


class Core:
    def __init__(self, folder):
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        Path(folder, "share", "ColorFiles").mkdir(parents=True)  # empty: slicer-core has no colour files
        self.logic.SetHomeDirectory(str(folder))
        self.logic.SetShareDirectory("share")
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetSliceLogics(vtk.vtkCollection())
        self.logic.SetViewLogics(vtk.vtkCollection())
        self._add_cache(folder)
        self._add_modules()
        self.red = self._add_slice_view("Red")

    def _add_cache(self, folder):
        """A .mrb is unpacked there."""
        cache = slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(str(Path(folder, "cache")))
        manager = slicer.vtkDataIOManager()
        manager.SetCacheManager(cache)
        self.scene.SetDataIOManager(manager)
        self.scene.SetCacheManager(cache)

    def _add_modules(self):
        slicer.modules = sys.modules["slicer.modules"] = types.ModuleType("slicer.modules")
        for name, kind in LOGICS.items():
            logic = kind()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
            self.logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))

    def _add_slice_view(self, name):
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        view = slicer.vtkMRMLSliceLogic()
        view.SetMRMLApplicationLogic(self.logic)
        view.SetMRMLScene(self.scene)
        node = view.AddSliceNode(name)
        node.SetDefaultOrientation("Axial")
        node.SetOrientationToAxial()
        self.logic.GetSliceLogics().AddItem(view)
        return view

    def load_volume(self, path, name):
        volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name, 0)
        assert volume, f"Slicer cannot read {path}"
        self.logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())  # the application shows what it loads
        self.logic.PropagateVolumeSelection()
        return volume

    def save_scene(self, path):
        assert self.scene.WriteToMRB(str(path))

    def save_as_files(self, path):
        """File, Save: a .mrml, and beside it a file named after each node. Nodes of one name overwrite each other."""
        self.scene.SetRootDirectory(str(path.parent))
        for node in list(self.scene.GetNodes()):
            stored = node.IsA("vtkMRMLStorableNode") and node.GetSaveWithScene() and node.AddDefaultStorageNode()
            if storage := stored and node.GetStorageNode():
                name = f"{node.GetName()}.{storage.GetDefaultWriteFileExtension()}"
                storage.SetFileName(str(path.with_name(name)))
                storage.SetUseCompression(False)
                assert storage.WriteData(node), name
        self.scene.SetURL(str(path))
        assert self.scene.Commit()
        return path

    def open_scene(self, path):
        self.scene.Clear(0)
        if Path(path).suffix == ".mrml":
            self.scene.SetURL(str(path))
            self.scene.SetRootDirectory(str(Path(path).parent))
            assert self.scene.Import()
        else:
            assert self.scene.ReadFromMRB(str(path), False)
