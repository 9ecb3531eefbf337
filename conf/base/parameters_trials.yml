# For `plots` and `compare`. docs/trials.md explains them. Lengths are in metres.
plots: null       # A file of polygons.
plot_margin: 0    # Each plot is shrunk by this from its edges.
green_from: null  # The vegetation index from which a pixel is a plant; null sets it by each flight's soil.
treatment: null   # The plots' column that names their treatment ...
control: null     # ... and the name in it of the untreated control.

before: null  # An earlier flight of the field.
prescription: null  # The GeoJSON or Shapefile that was sprayed between the two.
offset: null      # East and north, from the earlier flight to the later; null measures it.
