"""How the bundled models and the manual's tables are made. Run with `MERITTraining` on the PYTHONPATH."""
