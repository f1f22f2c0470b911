"""A model's answers against the reference stages: statistics, tables, figures and the report. Needs no torch."""
