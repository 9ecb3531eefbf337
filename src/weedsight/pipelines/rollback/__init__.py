"""Giving the alias `champion` back to the version that had it before."""
