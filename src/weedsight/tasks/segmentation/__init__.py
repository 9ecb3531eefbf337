"""A segmenter gives every pixel a class."""
