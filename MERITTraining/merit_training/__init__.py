"""Training, simulating and evaluating. Only training needs torch."""
