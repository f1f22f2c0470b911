"""Writing what other programs read: tables, segmentations and DICOM."""
