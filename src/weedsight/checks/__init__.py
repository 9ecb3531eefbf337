"""These checks tell whether a model is fit to spray by, and whether it fits an input."""
