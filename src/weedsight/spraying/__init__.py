"""This package turns a weed map into spray zones, and those into files for terminals."""
