# The best recipe that we have measured. docs/swnet.md gives the reasons; conf/paper has the published one.
swnet:
  bands: null       # Names, or `visible`; null is all that the source has.
  classes: all      # Or `weed`: one output, with crops as background.
  statistics: data  # Standardise bands by the training images, or as the `paper` does.
  crop: 256         # The side of a training crop.
  resize: null      # Shrink whole images to this side instead of cropping and tiling.
  flips: null       # Whether the full network predicts the mean of eight flips and turns; null leaves it to validation.

  network:
    kind: swnet
    encoder: resnet18.tv_in1k  # Any timm encoder with features at strides 4, 8, 16 and 32.
    widths: [32, 64, 96]       # One for each scale that is used.
    residuals: 1
    norm: batch
    gates: local               # `global` gates pool the whole tile.
    cbam: true
    edge: true
    nir_stream: true
    nir_in_visible: true
    detail: 16                 # The width of the steps up to full resolution; 0 leaves them out.
    shrink: 2                  # The encoder sees the image at half size, unless the images are small.

  training:
    pretrained: true
    batch: 6
    epochs: 60          # Passes over the labelled pixels, which give the number of steps ...
    least_steps: 400
    most_steps: 20000
    steps: null         # ... unless it is set here.
    most_minutes: 60    # The time budget where `minutes` gives none.
    rate: 2.0e-3
    encoder_rate: 6.0e-4
    weight_decay: 0.05
    warmup: 0.05        # The share of training in which the rates rise.
    average: 0.1        # Weights are averaged over about this share of the steps so far.
    validations: 10
    tolerance: 0.005    # A later checkpoint wins unless its weed IoU is lower by more than this.
    patience: 4         # Stop after this many validations in a row that did not win.
    pooled_iou: true    # Over the batch, not per image.
    boundary_gain: 2    # How much more outlines and small plants weigh in the loss.

  augment:
    warp: 0.6     # The share of crops turned by any angle and zoomed; the rest turn by quarters.
    zoom: 1.2
    blur: 0.03
    light: 0.3    # Exposure changes by up to e to this power ...
    colour: 0.1   # ... and each band by this more.
    splice: 0.1   # The share of crops that get ground from another ...
    paste: 0.2    # ... and that get its plants.
    mixes: 1      # How often both are tried.
    feather: 0    # The widest soft rim of what is mixed in, in pixels.
    shake: 0      # The share of crops with motion blur.

  # What changes in `augment` where the images hold only crop or only weeds.
  pure_plots: {zoom: 1.4, blur: 0.1, splice: 0.25, paste: 0.5, mixes: 3, feather: 3, shake: 0.5}

  light:  # The network for `quality=fast`; null trains none.
    share: 0.15      # Of the steps and of the time.
    most_loss: 0.02  # `map` takes it if weed IoU and weeds found fall by no more than this in validation.
    tiny: {share: 0.1, steps: 1.25, rate: 5.0e-3}  # It is tried first, in this share of the time; null skips it.
    network:         # What differs from the full one, where the tiny network falls short.
      encoder: resnet18.tv_in1k
      encoder_options: {layers: [1, 1, 1, 1], pretrained_strict: false}
      nir_stream: false
      cbam: false
