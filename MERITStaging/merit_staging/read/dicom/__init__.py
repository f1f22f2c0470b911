"""DICOM as hospitals export it: headers become frames, frames become stacks, and one stack becomes the scan."""
