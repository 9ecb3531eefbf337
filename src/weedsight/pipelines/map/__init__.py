"""From an orthomosaic to a weed map."""
