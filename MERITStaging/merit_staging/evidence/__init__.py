"""Staging models, and the evidence that their networks give."""
