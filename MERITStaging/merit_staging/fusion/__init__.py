"""Subjective-logic opinions: what evidence means, how it is fused, and what each part contributed."""
