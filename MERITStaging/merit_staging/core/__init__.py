"""What every step needs and that knows nothing of livers: errors, progress, files, model archives and parallel work."""
