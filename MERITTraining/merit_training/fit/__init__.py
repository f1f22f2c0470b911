"""The one training loop, which staging models, their rivals and segmenters share."""
