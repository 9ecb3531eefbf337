"""Photos, band pairs and orthomosaics, by band name."""
