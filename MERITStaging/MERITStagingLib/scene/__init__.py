"""One case in the MRML scene: the way out to a job's files, and the way back."""
