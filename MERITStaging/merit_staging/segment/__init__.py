"""Finding organs, as several plausible masks."""
