"""A method is what a paper, or this project, adds to a task."""
