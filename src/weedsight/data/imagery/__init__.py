"""This package reads and measures photos, band pairs and orthomosaics, and addresses their bands by name."""
