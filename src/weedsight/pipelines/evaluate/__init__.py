"""Score a saved model on labelled data."""
