"""The MERIT Staging module: its logic, scene and panel, and the job runner and installer of both modules."""
