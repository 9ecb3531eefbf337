"""This package turns an orthomosaic into a weed map."""
