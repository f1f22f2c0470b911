"""From fused evidence to an answer: calibration, the stage, guarantees and prevalence."""
