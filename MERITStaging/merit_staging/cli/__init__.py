"""The commands of `merit` that need no training code. Each imports what it needs only when it runs."""
