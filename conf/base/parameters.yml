source: ${globals:source}
test: ${globals:test}
output: ${globals:output}

model: null       # name/version, name@alias or a model folder; null is swnet@champion.
base: null        # A model to go on learning from.
leaves: null      # For `xpressweed`: a folder of leaf photos for each class, to make a texture prior from ...
prior: null       # ... or one that is saved, as for `model`.
minutes: null     # A time budget for training.
quality: null     # best or fast; null is fast for `map` where validation allows it, else best.
gan: null         # Add GAN copies of the training images at these scales, such as 1,2; null is as the recipe says.
seed: 0
device: null      # cpu, cuda, cuda:1 or mps; null takes a GPU if PyTorch can run on it.
pixel_size: null  # Metres, for photos whose dataset.yml does not say. For `map`: those that the model learned from.
overrule: false   # Go on although the input is unlike anything that the model learned from.
keep: 1           # The versions of each result that `prune` keeps.
tile_size: 1024   # The side of the tiles that `tiles` cuts, and that `predict` picks from an orthomosaic.
pick: 20          # How many `predict` picks.
label_format: null  # labelme or labelimg: `predict` also writes its results as files to correct.
margin: 0.02      # How much worse a challenger may be for `promote`.
cluster: null     # For `map`: a running Ray cluster, as `auto` or host:port.
repository: https://raw.githubusercontent.com/paglab/UAV-weed-detection-paper  # Where `fetch` finds the potato set.

split:
  val: 0.15
  test: 0.2
  most_lost: 0.33  # Split again by block where the leaks of a given split cost more of the training images.
