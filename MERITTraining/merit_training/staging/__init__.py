"""Training a staging model. Settings, preparation, splits and calibration need no torch."""
