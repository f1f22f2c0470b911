"""A result as DICOM SEG and a structured report."""
