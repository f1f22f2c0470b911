"""The types that the steps pass on: subjects, scans, segmentations, cohorts, staging systems and result records."""
