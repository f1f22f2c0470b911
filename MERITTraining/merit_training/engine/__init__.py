"""The one training loop, which staging models, their baselines and segmenters share."""
