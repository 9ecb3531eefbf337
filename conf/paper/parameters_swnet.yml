# SWNet as published. The paper names no augmentation, so there is none.
swnet:
  classes: weed
  statistics: paper
  resize: 416
  flips: false
  network:
    encoder: pvt_v2_b2
    widths: [64, 128, 256, 512]
    residuals: 2
    norm: instance
    gates: global
    nir_stream: true
    nir_in_visible: false
    detail: 0
    shrink: 1
  training:
    batch: 10
    epochs: 200
    least_steps: 1
    most_steps: null
    most_minutes: null
    rate: 1.0e-4
    encoder_rate: 1.0e-4
    weight_decay: 1.0e-4
    warmup: 0
    average: 0
    validations: 200
    tolerance: 0
    patience: null
    pooled_iou: false
    boundary_gain: 5
  augment: {warp: 0, zoom: 1, blur: 0, light: 0, colour: 0, splice: 0, paste: 0}
  pure_plots: null
  light: null
