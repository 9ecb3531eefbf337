"""This package splits images into sets, and crops and augments them for training."""
