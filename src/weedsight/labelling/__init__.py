"""This package gives people tiles to label, and draft labels to correct."""
