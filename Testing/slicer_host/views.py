"""Off-screen pictures of the scene, drawn by Slicer's own slice logic and displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

SLICE_MANAGERS = (
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
)
THREE_D_MANAGERS = ("vtkMRMLSegmentationsDisplayableManager3D",)


def render_slice(core, width, height, managers=SLICE_MANAGERS):
    """The Red view as RGB, first row at the bottom: pixel [y, x] lies at the slice node's XYToRAS of (x, y)."""
    core.red.ResizeSliceNode(width, height)
    core.red.UpdatePipeline()
    mapper = vtk.vtkImageMapper()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    mapper.SetInputConnection(core.red.GetImageDataConnection())
    actor = vtk.vtkActor2D()
    actor.SetMapper(mapper)
    actor.GetProperty().SetDisplayLocationToBackground()
    renderer = vtk.vtkRenderer()
    renderer.GetActiveCamera().ParallelProjectionOn()
    renderer.AddViewProp(actor)
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    return _render(core, core.red.GetSliceNode(), renderer, factory, managers, (width, height))


def render_3d(core, width, height):
    """The segmentations' surfaces, from the front."""
    view = core.scene.AddNewNodeByClass("vtkMRMLViewNode")
    renderer = vtk.vtkRenderer()
    renderer.GradientBackgroundOn()
    renderer.SetBackground(*view.GetBackgroundColor())
    renderer.SetBackground2(*view.GetBackgroundColor2())

    def aim():
        camera = renderer.GetActiveCamera()
        camera.SetPosition(0, 1, 0.15)
        camera.SetViewUp(0, 0, 1)
        renderer.ResetCameraScreenSpace(0.8)

    factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
    picture = _render(core, view, renderer, factory, THREE_D_MANAGERS, (width, height), aim)
    core.scene.RemoveNode(view)
    return picture


def _render(core, view, renderer, factory, managers, size, aim=lambda: None):
    window = vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SetSize(*size)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    factory.SetMRMLApplicationLogic(core.logic)
    for name in managers:
        factory.RegisterDisplayableManager(name)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    group.Initialize(factory, renderer)
    group.SetMRMLDisplayableNode(view)
    core.scene.StartState(core.scene.BatchProcessState)  # at its end, managers take up the nodes already there
    core.scene.EndState(core.scene.BatchProcessState)
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):  # but these only when announced
        core.scene.InvokeEvent(core.scene.NodeAddedEvent, legend)
    view.Modified()
    aim()
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    group.SetMRMLDisplayableNode(None)
    for name in managers:
        factory.UnRegisterDisplayableManager(name)
    return np.array(vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(size[1], size[0], 3))
