"""Many cases at once: workers, resuming, the results table and the index page."""
