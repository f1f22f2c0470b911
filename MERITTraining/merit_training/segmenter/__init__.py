"""Training segmenters that sample plausible masks (Jeon et al., arXiv 2207.01868)."""
