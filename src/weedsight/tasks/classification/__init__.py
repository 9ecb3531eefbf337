"""A classifier names the one plant that an image shows."""
