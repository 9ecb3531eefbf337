"""Learn weeds from a few labels, or add one to a model."""
