"""This package turns a user's folder or orthomosaic into a manifest of decoded images."""
