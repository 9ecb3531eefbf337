# Swin-T, GFPGAN and DETR as published.
uav:
  gan: [1, 2]
  classifier:
    network: {encoder: swin_tiny_patch4_window7_224.ms_in1k}
    bands: [visible]
    resize: 224
    keep_shape: false
    flips: false
    balance: 1
    smoothing: 0
    augment: {flips: across, warp: 0, crowd: 0, light: 0, colour: 0}
    training:
      batch: 32
      epochs: 50
      least_steps: 1
      most_minutes: null
      rate: 6.0e-4
      encoder_rate: 6.0e-4
      schedule: constant
      weight_decay: 1.0e-4
      warmup: 0
      clip: null
      average: 0
      validations: 50
      tolerance: 0
  detector:
    network: {kind: detr, encoder: resnet50}
    bands: [visible]
    resize: 800
    second_stage: false
    augment: {flips: none, warp: 0, light: 0, colour: 0, hue: 0, saturation: 0}
    training:
      batch: 2
      accumulate: 8
      epochs: 20
      least_steps: 1
      most_steps: null
      most_minutes: null
      rate: 1.0e-4
      encoder_rate: 1.0e-5  # DETR's own; the paper gives one rate.
      schedule: constant
      weight_decay: 1.0e-4
      warmup: 0
      clip: 0.1
      average: 0
      validations: 20
      tolerance: 0
