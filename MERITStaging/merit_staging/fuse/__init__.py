"""Subjective-logic opinions: what evidence means, how it is fused, and who contributed what."""
