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


def render_slice(core, width, height, managers):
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
    view = core.red.GetSliceNode()
    window = vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SetSize(width, height)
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
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    group.SetMRMLDisplayableNode(None)
    for name in managers:
        factory.UnRegisterDisplayableManager(name)
    return np.array(vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3))
