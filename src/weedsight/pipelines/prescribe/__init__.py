"""From a weed map to the files that a sprayer loads."""
