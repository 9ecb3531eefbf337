# `scout` learns a flight without labels. docs/scout.md gives the reasons. Lengths are in metres.
crop: rows         # Or `marks`, for a crop without rows; or `none`, for fallow and stubble: every plant is a weed.
row_spacing: null  # null measures it.
marks: null        # A file of points or polygons on single plants, with their class in `label`.
least_weed: 0.02   # With crop=none, a smaller plant than this across is not sprayed.

scout:  # The keys are those of `swnet`, but for the first two.
  tiles: 120         # The sample that is learned from, besides the tiles with marks.
  base_rate: 3.0e-4  # The learning rate from a `base` that fits.
  classes: all
  crop: 64           # Twice this for pixels of 5 mm or finer.
  resize: null
  flips: false
  network: {kind: tiny}
  training:
    pretrained: false
    batch: 16
    epochs: 1
    steps: 800
    most_minutes: 1.25
    rate: 8.0e-3
    weight_decay: 0.05
    warmup: 0.1
    average: 0.1
    validations: 8
    pooled_iou: true
    boundary_gain: 0
  augment:
    light: 0.15
    colour: 0.03
    paste: 0.3    # Else the network would take all that stands in a line for crop.
  pure_plots: null
  light: null
