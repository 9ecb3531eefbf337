"""This package reads users' images and labels, and prepares them for training."""
