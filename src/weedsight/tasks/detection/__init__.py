"""A detector draws a box around each plant."""
