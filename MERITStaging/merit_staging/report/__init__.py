"""What a reader gets: the words, the pictures, the page and the folder."""
