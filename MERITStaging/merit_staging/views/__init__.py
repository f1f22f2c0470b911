"""Choosing slices, and cutting the nine local views and the global one out of them."""
