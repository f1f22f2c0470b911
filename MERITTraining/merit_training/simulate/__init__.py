"""Procedural patients with known stages. They test the software, not clinical accuracy."""
