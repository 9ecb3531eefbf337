# Lengths are in metres. docs/spraying.md explains each choice.
rate: null        # There is no default dose. Several rates need rate_steps.
rate_steps: null  # The weed covers from which the second, third, ... rate applies.
unit: L/ha        # Or gal/ac, kg/ha, lb/ac.
targets: null     # Class names; null is every class with the role weed.
cell: 0.25
buffer: null      # Around each weed; null is 0.1, or what `cover` needs.
cover: null       # The share of weeds to spray, such as 0.98, with the least area.
threshold: null   # The least confidence of a weed; null chooses it on the model's validation images.
min_cover: 0      # A cell is sprayed from this weed cover ...
min_count: 0      # ... and this number of weeds.
boundary: null    # GeoJSON, GeoPackage or Shapefile.
no_spray: null
terminal: null    # john_deere, case_ih, trimble, mueller or isoxml; null writes all.
