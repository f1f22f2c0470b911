"""The release, which models and results record."""

__version__ = "0.3.0"
