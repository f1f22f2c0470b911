"""Choosing slices, and cutting a model's views out of them."""
