"""The recipe of the bundled liver and spleen segmenter."""
