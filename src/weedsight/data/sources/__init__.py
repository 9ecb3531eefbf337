"""From a user's folder or orthomosaic to a manifest of decoded images."""
