"""This package holds the networks and their losses, and builds, saves and loads them."""
