site_name: SlicerMERIT
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
use_directory_urls: false  # so that the manual opens from a folder
strict: true
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: "*.py"
hooks: [docs/hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [MERITStaging, MERITTraining]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            members: false
            show_signature_annotations: false
            docstring_options: {warn_missing_types: false}
nav:
  - Tutorial: index.md
  - How to:
      - Stage a patient: staging.md
      - Use several sequences and blood values: sources.md
      - Work in 3D Slicer: slicer.md
      - List a cohort: cohorts.md
      - Run a cohort: batch.md
      - Train a model: training.md
      - Evaluate a model: evaluation.md
      - Repeat the paper's experiments: experiments.md
      - Enter CARE-Liver: care-liver.md
  - Concepts:
      - Method: method.md
      - Calibration and flags: calibration.md
      - Segmentation: segmentation.md
      - Measurements: measurements.md
      - Simulated patients: simulator.md
  - Reference:
      - Commands: commands.md
      - Python: python.md
      - Scans and masks: inputs.md
      - DICOM: dicom.md
      - Speed: speed.md
  - Contributing: contributing.md
