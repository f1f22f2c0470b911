import numpy as np
import SimpleITK as sitk
from read.samples import abdomen, image_of

from merit_staging.data.segmentation import Segmentation
from merit_staging.read import itk_paths
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan
from merit_staging.report.volumes import write_segmentation

VOXELS, LABELS = abdomen()


def test_it_lies_on_the_scans_own_grid_with_names_and_codes(tmp_path):
    scan = read_scan(sitk.DICOMOrient(image_of(VOXELS), "RIA"))
    write_segmentation(Segmentation(LABELS), scan, tmp_path / "a.seg.nrrd")
    written, expected = sitk.ReadImage(str(tmp_path / "a.seg.nrrd")), sitk.DICOMOrient(image_of(LABELS), "RIA")
    assert written.IsSameImageGeometryAs(expected)
    assert np.array_equal(sitk.GetArrayViewFromImage(written), sitk.GetArrayViewFromImage(expected))
    assert [written.GetMetaData(f"Segment1_{key}") for key in ("Name", "LabelValue")] == ["spleen", "2"]
    assert "~SCT^10200004^Liver~" in written.GetMetaData("Segment0_Tags")


def test_it_reads_back_whatever_the_order_of_structures_and_the_folders_name(tmp_path, monkeypatch):
    monkeypatch.setattr(itk_paths, "_ENCODING", "ascii")
    scan, path = read_scan(image_of(VOXELS)), tmp_path / "Zoë" / "a.seg.nrrd"
    write_segmentation(Segmentation(np.uint8([0, 3, 1])[LABELS], ("spleen", "cyst", "liver")), scan, path)
    assert np.array_equal(read_mask(path, scan).labels, LABELS)
