"""MAML learns weights that adapt to new weeds in a few steps."""
