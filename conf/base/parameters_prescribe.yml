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
no_spray_width: null  # Of the lines and points in no_spray, such as ditches and wells.
terminal: null    # john_deere, case_ih, trimble, mueller, isoxml or dji; null writes all.
drone_pixel: 1    # The side of a pixel in DJI's file.

section_width: null  # A boom's sections or nozzles. It needs `heading`. null is square cells.
heading: null        # Degrees from north, `rows`, or a file with an AB line.
sections: null       # Their number. On an AB line it matters whether that is odd; null is even.
least_length: 0      # The shortest stretch that a section switches on for.
buffer_along: null   # Each is `buffer` where it is null.
buffer_across: null

dose: null        # Of the product, such as 1.5L/ha or 30g/ha. There is no default.
tank_size: null   # In the litres, gallons, kilograms or pounds of `unit`.
product: null     # These four are names, of up to 32 characters.
customer: null
farm: null
field_name: null
