"""One predictor, for a photo and for a field."""
