"""Every other package shares these types and helpers."""
