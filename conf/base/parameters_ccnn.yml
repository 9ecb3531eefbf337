# The best recipe that we have measured within the CCNN's 1.5 M parameters. docs/ccnn.md gives the reasons.
ccnn:
  cleaning:            # null keeps every training image.
    least_sharp: 0.2   # Of its class's median.
    most_lost: 0.6     # The share of an image that may be black or white, beyond what is usual.
    most_alike: 0.998  # The correlation of two thumbnails.
  published: false     # The CCNN itself, in place of the network below.
  dense_share: 0.5     # Of `minutes`, where the labels outline plants; 0 trains no dense form.

  classifier:          # As in parameters_uav.yml.
    network: {kind: timm, encoder: resnet18.tv_in1k, stride: 16, encoder_options: {layers: [2, 1, 1, 1], pretrained_strict: false}}
    statistics: paper
    resize: 160
    keep_shape: false
    flips: false
    balance: 0.5
    smoothing: 0.05
    augment: {warp: 0.6, zoom: 1.1, grow: 1.15, light: 0.2, colour: 0.03}
    training:
      batch: 32
      epochs: 40
      least_steps: 200
      most_minutes: 30
      rate: 3.0e-3
      encoder_rate: 1.5e-3
      weight_decay: 0.05
      warmup: 0.05
      average: 0.05
      validations: 8
      tolerance: 0.02

  dense:               # As in parameters_swnet.yml.
    classes: all
    crop: 256
    resize: null
    flips: false
    network: {kind: dense_ccnn}
    augment: {warp: 0.6, zoom: 1.2, light: 0.3, colour: 0.05, splice: 0.1, paste: 0.2}
    training:
      batch: 6
      epochs: 40
      least_steps: 300
      most_steps: 20000
      most_minutes: 30
      rate: 3.0e-3
      weight_decay: 0.05
      warmup: 0.05
      average: 0.1
      validations: 4
      tolerance: 0.03
      pooled_iou: true
      boundary_gain: 2
    pure_plots: {zoom: 1.4, blur: 0.1, colour: 0.1, splice: 0.25, paste: 0.5, mixes: 3, feather: 3, shake: 0.5}
    light: null

export:
  most_loss: 0.01  # A file is refused if its main score, or its share of weeds found, is lower by more than this.
