"""Sizes, signal and surface of the segmented structures, each taken on every sampled mask."""
