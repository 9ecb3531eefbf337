"""Run a saved model on photos."""
