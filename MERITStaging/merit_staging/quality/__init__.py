"""Whether a scan is one that a model can be trusted on."""
