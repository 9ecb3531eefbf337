"""Cut an orthomosaic into tiles to label."""
