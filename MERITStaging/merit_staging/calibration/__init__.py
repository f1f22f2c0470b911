"""What is fitted on held-out cases: probabilities, conformal guarantees, prevalence and out-of-distribution limits."""
